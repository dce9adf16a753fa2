# Generated from the code: RACKBOOT_WRITE_OPENAPI=1 cargo test published
openapi: "3.1.0"
info:
  title: rackboot sync
  description: >-
    What a controller asks of a plane. behaviour.md, beside this file, has the
    rules that go with it.
  license:
    name: MIT OR Apache-2.0
  version: "1"
paths:
  /sync/v1/join:
    post:
      summary: Trade a join token's secret for a place in a domain.
      operationId: join
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Join"
        required: true
      responses:
        "200":
          description: The credential is good from now on
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Joined"
        "401":
          description: "`invalid_token`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
      security:
      - {}
  /sync/v1/watch:
    get:
      summary: Wait until there is something new for this controller.
      operationId: watch
      parameters:
      - name: tag
        in: query
        description: The tag of the last notice that the controller has dealt with.
        required: false
        schema:
          type: string
      - name: wait
        in: query
        description: >-
          How many seconds to wait for a change; 0 by default. A plane may cap it, at no
          less than 30.
        required: false
        schema:
          type: integer
          maximum: 4294967295
          minimum: 0
      responses:
        "200":
          description: The notice, whose tag is not the one given
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Notice"
        "204":
          description: Nothing changed in the time
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /sync/v1/intent:
    get:
      summary: Fetch the domain's whole intent.
      operationId: intent
      parameters:
      - name: held
        in: query
        description: The generation that the controller last accepted, if any.
        required: false
        schema:
          $ref: "#/components/schemas/Generation"
      responses:
        "200":
          description: The present generation
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Intent"
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/sync/v1/artifacts/{sha256}":
    get:
      summary: Download a file of one of the domain's profiles.
      operationId: artifact
      parameters:
      - name: sha256
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Digest"
      - name: Range
        in: header
        description: "`bytes=N-`, to resume at byte N"
        required: false
        schema:
          type: string
      responses:
        "200":
          description: The whole file
          content:
            application/octet-stream: {}
        "206":
          description: The rest of the file
          headers:
            Content-Range:
              schema:
                type: string
              description: "`bytes N-LAST/SIZE`"
          content:
            application/octet-stream: {}
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "404":
          description: No profile of the domain has it, or it is a link
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "416":
          description: The range starts past the end
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  "/sync/v1/actions/{id}/claim":
    post:
      summary: Claim an action that a notice lists.
      operationId: claim
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Nonce"
      responses:
        "200":
          description: What to do, at once or not at all
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Claimed"
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "404":
          description: This controller has no such action
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "410":
          description: It was claimed before, or has expired
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /sync/v1/report:
    post:
      summary: Report the observations that the plane lacks.
      operationId: report
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Report"
        required: true
      responses:
        "200":
          description: How far the plane has come, with this report or without it
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Receipt"
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "409":
          description: "`superseded`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "413":
          description: It is longer than the plane takes
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
  /sync/v1/leave:
    post:
      summary: Give up the credential.
      operationId: leave
      responses:
        "204":
          description: It is revoked
        "401":
          description: "`unknown_credential` or `revoked`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        "403":
          description: "`unconfirmed`"
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        4XX:
          description: The request is refused
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
        5XX:
          description: The server cannot do it now
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Failure"
components:
  schemas:
    Action:
      oneOf:
      - type: object
        description: Go back to what the intent says.
        required:
        - overrides
        - kind
        properties:
          overrides:
            type: array
            items:
              $ref: "#/components/schemas/Dropped"
          kind:
            type: string
            enum:
            - drop_overrides
      - type: object
        description: |-
          Arm one boot of an installer for each node, or for none. It is only for a primary, which also pins each
          to `local-disk`, as an override, unless it is pinned to an installer. Once it is done, a plane should do the same.
        required:
        - armings
        - kind
        properties:
          armings:
            type: array
            items:
              $ref: "#/components/schemas/Arming"
          kind:
            type: string
            enum:
            - install
      - type: object
        description: Disarm these nodes, and forget their installs.
        required:
        - nodes
        - kind
        properties:
          nodes:
            type: array
            items:
              $ref: "#/components/schemas/NodeId"
          kind:
            type: string
            enum:
            - cancel_installs
      - type: object
        description: Have these nodes' BMCs do it, in this order. It is only for a primary.
        required:
        - nodes
        - power
        - kind
        properties:
          nodes:
            type: array
            items:
              $ref: "#/components/schemas/NodeId"
          power:
            $ref: "#/components/schemas/Power"
          kind:
            type: string
            enum:
            - power
      - type: object
        description: >-
          Start the nodes of a share that is bound, as its parts say. It and the rest are
          only for a primary.
        required:
        - share
        - kind
        properties:
          share:
            $ref: "#/components/schemas/Nonce"
          kind:
            type: string
            enum:
            - launch
      - type: object
        description: "`device` is a slot, a PCI address or a serial number."
        required:
        - nodes
        - device
        - command
        - kind
        properties:
          nodes:
            type: array
            items:
              $ref: "#/components/schemas/NodeId"
          device:
            type: string
          command:
            $ref: "#/components/schemas/DeviceCommand"
          kind:
            type: string
            enum:
            - device
      - type: object
        required:
        - command
        - kind
        properties:
          command:
            $ref: "#/components/schemas/HostCommand"
          kind:
            type: string
            enum:
            - hosts
      description: Something to be done once. Later versions may add kinds.
    Addressing:
      type: object
      required:
      - subnets
      - domain
      - http_port
      properties:
        subnets:
          type: array
          items:
            $ref: "#/components/schemas/Subnet"
        domain:
          type: string
        http_port:
          type: integer
          maximum: 65535
          minimum: 0
    Adoption:
      type: object
      required:
      - login
      properties:
        login:
          $ref: "#/components/schemas/Login"
        name:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The default is its own host name.
          - type: "null"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
            description: The address to reserve. The default is the one that it was reached at.
          - type: "null"
        system:
          oneOf:
          - $ref: "#/components/schemas/System"
            description: By default it is found out.
          - type: "null"
        labels:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
      additionalProperties: false
    Allocation:
      type: object
      required:
      - name
      - parts
      properties:
        name:
          $ref: "#/components/schemas/Name"
        parts:
          type: array
          items:
            $ref: "#/components/schemas/AllocationPart"
        replicas:
          type: integer
          maximum: 65535
          description: Copies of all the parts together.
          minimum: 0
        pack:
          oneOf:
          - $ref: "#/components/schemas/Key"
            description: >-
              Keep each replica to few values of this label, or of `domain`, which is the
              default.
          - type: "null"
        strict:
          type: boolean
          description: Rather wait than let a replica have two values.
        spread:
          oneOf:
          - $ref: "#/components/schemas/Key"
            description: Take nodes in turn from each value of this label, or of `domain`.
          - type: "null"
        lifetime_seconds:
          type:
          - integer
          - "null"
          maximum: 4294967295
          description: It is released so long after it was made.
          minimum: 0
        boot_seconds:
          type:
          - integer
          - "null"
          maximum: 4294967295
          description: >-
            How long its nodes have to call home before it counts as failed. The default is
            1,800.
          minimum: 0
        patience_seconds:
          type:
          - integer
          - "null"
          maximum: 65535
          description: >-
            How long a controller has to answer before the plane places its share
            elsewhere. The default is 30.
          minimum: 0
      additionalProperties: false
    AllocationPart:
      type: object
      required:
      - name
      - count
      - launch
      properties:
        name:
          $ref: "#/components/schemas/Name"
        count:
          type: integer
          maximum: 4294967295
          minimum: 0
        select:
          oneOf:
          - $ref: "#/components/schemas/Selector"
          - type: "null"
        device_profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
        launch:
          $ref: "#/components/schemas/PartLaunch"
      additionalProperties: false
    AllocationView:
      type: object
      required:
      - id
      - allocation
      - is_from_plane
      - phase
      - message
      - is_launchable
      - members
      properties:
        id:
          $ref: "#/components/schemas/Nonce"
          description: On a controller, a share of the plane's has that share's.
        allocation:
          $ref: "#/components/schemas/Allocation"
        is_from_plane:
          type: boolean
          description: Whether the plane made it.
        controller:
          type:
          - string
          - "null"
          description: On the plane, for one that was made on a controller.
        phase:
          $ref: "#/components/schemas/Phase"
        message:
          type: string
          description: What it lacks, what it waits for, or what failed.
        is_launchable:
          type: boolean
          description: Whether it is bound, and the files of its profiles are on its controllers.
        members:
          type: array
          items:
            $ref: "#/components/schemas/Members"
        surplus:
          type: array
          items:
            $ref: "#/components/schemas/Surplus"
          description: >-
            Nodes of shares that were placed elsewhere or given back, which their
            controllers may still hold.
        seconds_left:
          type:
          - integer
          - "null"
          maximum: 18446744073709551615
          description: A controller does not report it.
          minimum: 0
    Alternative:
      type: object
      required:
      - matchFeatures
      properties:
        matchFeatures:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/Term"
      additionalProperties: false
    Approval:
      type: object
      description: An administrator's leave to take one step that the controller would hold.
      required:
      - to
      properties:
        from:
          oneOf:
          - $ref: "#/components/schemas/Generation"
            description: The generation that the controller has accepted, if any.
          - type: "null"
        to:
          $ref: "#/components/schemas/Generation"
    Architecture:
      type: string
      description: What a kernel runs on.
      enum:
      - x86_64
      - arm64
    Arming:
      type: object
      description: An order for one node.
      required:
      - id
      - profile
      - macs
      properties:
        id:
          $ref: "#/components/schemas/NodeId"
        profile:
          $ref: "#/components/schemas/Name"
          description: The installer.
        macs:
          type: array
          items:
            $ref: "#/components/schemas/Mac"
          description: >-
            Those of its interfaces, in rising order. With others, it is not the machine
            that was meant.
    AttributeFeature:
      type: object
      required:
      - elements
      properties:
        elements:
          type:
          - object
          - "null"
          additionalProperties:
            type: string
          propertyNames:
            type: string
    Bmc:
      type: object
      description: >-
        It is never offered a boot file. Without any interface beside it, it stands for
        a device such as a switch.
      properties:
        name:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: Its DNS name. The default is `NODE-bmc`, or a device's own name.
          - type: "null"
        mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
        switch_port:
          oneOf:
          - $ref: "#/components/schemas/SwitchPort"
          - type: "null"
        unapproved:
          type: boolean
          description: Its MAC address was enrolled with no operator, so it gets no password.
      additionalProperties: false
    BootFile:
      type: object
      required:
      - source
      - sha256
      - size
      properties:
        source:
          type: string
          description: The path or URL that it was copied from.
        sha256:
          $ref: "#/components/schemas/Digest"
        size:
          type: integer
          maximum: 18446744073709551615
          minimum: 1
        link:
          type: boolean
          description: >-
            Controllers fetch it from `source`, an http, https or s3 URL, and the plane
            keeps no copy.
      additionalProperties: false
    BootSource:
      type: string
      enum:
      - network
      - disk
    Boots:
      type: object
      required:
      - nodes
      properties:
        nodes:
          type: string
          description: As host ranges.
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: None for the nodes' own disks.
          - type: "null"
        revision:
          type:
          - integer
          - "null"
          maximum: 4294967295
          minimum: 0
    Claimed:
      allOf:
      - $ref: "#/components/schemas/Action"
      - type: object
        required:
        - id
        properties:
          id:
            $ref: "#/components/schemas/Nonce"
            description: The one that was claimed.
    Class_Binding:
      type: object
      description: Nodes that have one value.
      required:
      - nodes
      - value
      properties:
        nodes:
          type: string
          description: As host ranges.
        value:
          type: object
          required:
          - id
          - allocation
          - part
          - profile
          properties:
            id:
              $ref: "#/components/schemas/Nonce"
            allocation:
              $ref: "#/components/schemas/Name"
            part:
              $ref: "#/components/schemas/Name"
            profile:
              $ref: "#/components/schemas/Name"
            over_pin:
              oneOf:
              - $ref: "#/components/schemas/Name"
                description: The node's pin, if that is upstream's. Any other wins over the allocation.
              - type: "null"
    Class_TraitSet:
      type: object
      description: Nodes that have one value.
      required:
      - nodes
      - value
      properties:
        nodes:
          type: string
          description: As host ranges.
        value:
          type: object
          properties:
            labels:
              type: object
              description: The built-in ones, such as `gpu.count`, and those that rules give.
              default: {}
              additionalProperties:
                type: string
              propertyNames:
                type: string
            groups:
              type: array
              items:
                $ref: "#/components/schemas/Name"
              description: The groups of which it satisfies a rule. Their selectors may still leave it out.
              default: []
              uniqueItems: true
            device_profiles:
              type: array
              items:
                $ref: "#/components/schemas/Name"
              default: []
              uniqueItems: true
            gres:
              type: array
              items:
                $ref: "#/components/schemas/Gres"
              default: []
            faults:
              type: array
              items:
                type: string
              description: Such as `7 of 8 GPUs`.
              default: []
            tie_keeps:
              oneOf:
              - $ref: "#/components/schemas/Name"
                description: What it booted when its facts made two profiles tie for it.
              - type: "null"
              default: null
    Condition:
      type: object
      required:
      - type
      - status
      - reason
      - message
      properties:
        type:
          type: string
        status:
          type: boolean
          description: True is healthy.
        reason:
          type: string
        message:
          type: string
    Definition:
      oneOf:
      - type: object
        required:
        - group
        properties:
          group:
            $ref: "#/components/schemas/Group"
      - type: object
        required:
        - feature_rule
        properties:
          feature_rule:
            $ref: "#/components/schemas/FeatureRule"
      - type: object
        required:
        - node_feature
        properties:
          node_feature:
            $ref: "#/components/schemas/SuppliedFeatures"
      - type: object
        required:
        - device_profile
        properties:
          device_profile:
            $ref: "#/components/schemas/DeviceProfile"
      - type: object
        required:
        - host_scripts
        properties:
          host_scripts:
            $ref: "#/components/schemas/HostScripts"
    DefinitionRecord:
      type: object
      required:
      - kind
      - name
      - definition
      properties:
        kind:
          type: string
          description: These two are as in `definition`. Later versions may add kinds.
        name:
          $ref: "#/components/schemas/Name"
        definition:
          $ref: "#/components/schemas/Definition"
    DeviceCommand:
      type: string
      enum:
      - maintain
      - enable
      - forget
    DeviceKind:
      type: string
      enum:
      - gpu
      - fpga
      - ai
      - vector
      - smartnic
      - nvme
    DeviceProfile:
      type: object
      description: The healthy devices that a node must have.
      required:
      - name
      - devices
      properties:
        name:
          $ref: "#/components/schemas/Name"
        devices:
          type: array
          items:
            $ref: "#/components/schemas/DeviceRequest"
      additionalProperties: false
    DeviceRequest:
      type: object
      required:
      - kind
      - count
      properties:
        kind:
          $ref: "#/components/schemas/DeviceKind"
        count:
          type: integer
          maximum: 65535
          description: At least so many.
          minimum: 1
        model:
          type:
          - string
          - "null"
          description: A part of the maker's name, the model or the PCI ids, in any case.
      additionalProperties: false
    Digest:
      type: string
      description: A SHA-256 sum
      pattern: ^[0-9a-f]{64}$
    Dropped:
      type: object
      required:
      - kind
      - name
      properties:
        kind:
          $ref: "#/components/schemas/Kind"
        name:
          $ref: "#/components/schemas/Name"
          description: As in the override.
        fields:
          type: array
          items:
            type: string
          description: With none, the whole override.
    Expression:
      type: object
      required:
      - op
      properties:
        op:
          $ref: "#/components/schemas/Operator"
        value:
          type: array
          items:
            type: string
        type:
          oneOf:
          - $ref: "#/components/schemas/ValueType"
            description: How the six comparisons read their values.
          - type: "null"
      additionalProperties: false
    Failure:
      type: object
      description: The body of every answer with an error status.
      required:
      - error
      properties:
        error:
          type: string
          description: For people.
        code:
          type:
          - string
          - "null"
          description: For programs, where they have to tell failures apart.
        problems:
          type: array
          items:
            $ref: "#/components/schemas/Problem"
    FeatureRule:
      type: object
      description: Rules that give labels. They run in the order of these objects' names.
      required:
      - name
      - rules
      properties:
        name:
          $ref: "#/components/schemas/Name"
        rules:
          type: array
          items:
            $ref: "#/components/schemas/Rule"
      additionalProperties: false
    Features:
      type: object
      properties:
        flags:
          type: object
          default: {}
          additionalProperties:
            $ref: "#/components/schemas/FlagFeature"
          propertyNames:
            type: string
        attributes:
          type: object
          default: {}
          additionalProperties:
            $ref: "#/components/schemas/AttributeFeature"
          propertyNames:
            type: string
        instances:
          type: object
          default: {}
          additionalProperties:
            $ref: "#/components/schemas/InstanceFeature"
          propertyNames:
            type: string
    FieldOverride:
      type: object
      required:
      - field
      - local
      - upstream
      properties:
        field:
          type: string
          description: |-
            A field of the object; `labels.KEY`, `vars.KEY`, `files.KEY`, `templates.KEY`, `bmc.FIELD` or `interfaces.NAME.FIELD`; or
            `mac`, `ip` or `ipv6` for the first interface.
        local:
          description: Null if it is unset.
        upstream: {}
    FileSet:
      type: object
      description: A profile's files for one architecture.
      required:
      - kernel
      properties:
        kernel:
          $ref: "#/components/schemas/BootFile"
        initrds:
          type: array
          items:
            $ref: "#/components/schemas/BootFile"
        files:
          type: object
          description: They add to the profile's own, and replace those of the same name.
          additionalProperties:
            $ref: "#/components/schemas/BootFile"
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
      additionalProperties: false
    Firmware:
      type: string
      description: What a node starts with.
      enum:
      - bios
      - uefi-ia32
      - uefi-x64
      - uefi-arm64
    Flag:
      type: object
    FlagFeature:
      type: object
      required:
      - elements
      properties:
        elements:
          type:
          - object
          - "null"
          additionalProperties:
            $ref: "#/components/schemas/Flag"
          propertyNames:
            type: string
    Generation:
      type: string
      description: A number and a random id
      pattern: ^[0-9]{1,15}-[0-9a-f]{32}$
    Gres:
      type: object
      description: One line of Slurm's `gres.conf`.
      required:
      - name
      - count
      properties:
        name:
          $ref: "#/components/schemas/DeviceKind"
        count:
          type: integer
          minimum: 0
        file:
          type:
          - string
          - "null"
          description: The healthy ones' device files, where their driver's naming is known.
    Group:
      type: object
      description: The nodes that `select` matches, and one of the `rules` too if there are any.
      required:
      - name
      properties:
        name:
          $ref: "#/components/schemas/Name"
        select:
          oneOf:
          - $ref: "#/components/schemas/Selector"
          - type: "null"
        rules:
          type: array
          items:
            $ref: "#/components/schemas/Rule"
      additionalProperties: false
    Hold:
      type: object
      description: A generation that waits for approval.
      required:
      - generation
      - reason
      - message
      properties:
        generation:
          $ref: "#/components/schemas/Generation"
        reason:
          $ref: "#/components/schemas/HoldReason"
        message:
          type: string
    HoldReason:
      type: string
      enum:
      - Empty
      - MassRemoval
      - NotDescended
      - Other
    HostCommand:
      oneOf:
      - type: string
        description: The outcome's message is the public key with which the controller logs in.
        enum:
        - key
      - type: object
        required:
        - adopt
        properties:
          adopt:
            type: array
            items:
              $ref: "#/components/schemas/Adoption"
      - type: object
        description: >-
          Read their facts again. With `new_key`, the key that each shows is pinned in
          place of the old.
        required:
        - refresh
        properties:
          refresh:
            type: object
            description: >-
              Read their facts again. With `new_key`, the key that each shows is pinned in
              place of the old.
            required:
            - hosts
            - new_key
            properties:
              hosts:
                type: array
                items:
                  type: string
              new_key:
                type: boolean
      - type: object
        description: >-
          Bring each host to the version of the scripts. With `force`, the old
          `deconfigure` may fail.
        required:
        - upgrade
        properties:
          upgrade:
            type: object
            description: >-
              Bring each host to the version of the scripts. With `force`, the old
              `deconfigure` may fail.
            required:
            - force
            properties:
              force:
                type: boolean
      - type: object
        description: With `force`, one that cannot be undone is forgotten all the same.
        required:
        - release
        properties:
          release:
            type: object
            description: With `force`, one that cannot be undone is forgotten all the same.
            required:
            - hosts
            - force
            properties:
              hosts:
                type: array
                items:
                  type: string
              force:
                type: boolean
      description: Hosts are named by their nodes' names, their addresses or their logins.
    HostScripts:
      type: object
      description: What is run on adopted hosts, as their administrator.
      required:
      - name
      - version
      - configure
      - deconfigure
      properties:
        name:
          $ref: "#/components/schemas/Name"
          description: "`linux` or `windows`."
        version:
          type: string
        configure:
          type: string
        deconfigure:
          type: string
      additionalProperties: false
    HostState:
      type: string
      enum:
      - ready
      - working
      - unreachable
      - key_changed
      - failed
    HostView:
      type: object
      required:
      - login
      - state
      - message
      properties:
        login:
          $ref: "#/components/schemas/Login"
        name:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: Its node's, once it has been reached.
          - type: "null"
        system:
          oneOf:
          - $ref: "#/components/schemas/System"
          - type: "null"
        state:
          $ref: "#/components/schemas/HostState"
        message:
          type: string
        version:
          type:
          - string
          - "null"
          description: Of the scripts that have configured it.
        key:
          type:
          - string
          - "null"
          description: The host key that is pinned, as its type and its base64.
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: Only on the plane.
          - type: "null"
    InstallGroup:
      allOf:
      - $ref: "#/components/schemas/InstallView"
      - type: object
        required:
        - nodes
        properties:
          nodes:
            type: string
            description: As host ranges.
    InstallState:
      type: string
      enum:
      - armed
      - started
      - done
      - disarmed
    InstallView:
      type: object
      required:
      - profile
      - state
      - unix_ms
      properties:
        profile:
          $ref: "#/components/schemas/Name"
        state:
          $ref: "#/components/schemas/InstallState"
        unix_ms:
          type: integer
          maximum: 18446744073709551615
          description: When it came to this state. For several nodes, the last of them.
          minimum: 0
    Instance:
      type: object
      required:
      - attributes
      properties:
        attributes:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
    InstanceFeature:
      type: object
      required:
      - elements
      properties:
        elements:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/Instance"
    Intent:
      type: object
      description: >-
        A domain's whole intent. Each record is read by itself, so that a bad one
        spoils no other.
      required:
      - domain
      - generation
      - held
      - descends
      - nodes
      - profiles
      properties:
        domain:
          $ref: "#/components/schemas/Name"
        generation:
          $ref: "#/components/schemas/Generation"
        held:
          oneOf:
          - $ref: "#/components/schemas/Generation"
            description: The request's `held`.
          - type: "null"
        descends:
          type: boolean
          description: Whether `generation` is `held`, or came from it by edits.
        requires:
          type: array
          items:
            type: string
          description: >-
            Extensions without which this intent must not be applied. This version of the
            contract defines none.
        nodes:
          type: array
          items:
            $ref: "#/components/schemas/NodeRecord"
        profiles:
          type: array
          items:
            $ref: "#/components/schemas/ProfileRecord"
        definitions:
          type: array
          items:
            $ref: "#/components/schemas/DefinitionRecord"
        shares:
          type: array
          items:
            $ref: "#/components/schemas/Share"
          description: >-
            What the domain's primary is to bind. It gives back the nodes of any other
            share.
        traits:
          oneOf:
          - $ref: "#/components/schemas/TraitReport"
            description: "Only for a secondary: the primary's last report of them."
          - type: "null"
    Interface:
      type: object
      description: >-
        With both a MAC and an IP address it is a DHCP reservation; with only
        addresses, a DNS name.
      properties:
        name:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
        mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
        ipv6:
          oneOf:
          - $ref: "#/components/schemas/Ipv6"
          - type: "null"
      additionalProperties: false
    Ip:
      type: string
      description: An IPv4 or IPv6 address
    Ipv4:
      type: string
      format: ipv4
      description: An IPv4 address
    Ipv6:
      type: string
      format: ipv6
      description: An IPv6 address
    Join:
      type: object
      required:
      - secret
      - credential_sha256
      properties:
        secret:
          type: string
          description: From the join token.
        credential_sha256:
          $ref: "#/components/schemas/Digest"
          description: The sum of the text that the controller will send as its bearer token.
        hostname:
          type: string
          description: For people.
    Joined:
      type: object
      required:
      - controller
      - domain
      - role
      properties:
        controller:
          type: string
          description: What the plane calls this controller.
        domain:
          $ref: "#/components/schemas/Name"
        role:
          $ref: "#/components/schemas/Role"
    Key:
      type: string
      description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
    Kind:
      type: string
      enum:
      - node
      - profile
      - record
      - group
      - feature_rule
      - node_feature
      - device_profile
      - host_scripts
    Loader:
      type: string
      description: "`ipxe`, or for Secure Boot `shim` or `shim-NAME`"
      pattern: ^(ipxe|shim(-[0-9a-z-]{0,57}[0-9a-z])?)$
    LocalBoot:
      type: string
      description: How iPXE hands over to the node's own disk.
      enum:
      - exit
      - sanboot
    Login:
      type: string
      description: USER@ADDRESS, with :PORT unless that is 22
    Mac:
      type: string
      description: >-
        A unicast Ethernet address, as in 52:54:00:12:34:56; other usual spellings are
        read too, and an InfiniBand port's 8 or 20 bytes
    Members:
      type: object
      description: The nodes of one part of one replica, in one domain.
      required:
      - replica
      - part
      - nodes
      - count
      - up
      properties:
        replica:
          type: integer
          maximum: 65535
          description: From 1.
          minimum: 0
        part:
          $ref: "#/components/schemas/Name"
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: Only on the plane.
          - type: "null"
        nodes:
          type: string
          description: As host ranges.
        count:
          type: integer
          minimum: 0
        up:
          type: integer
          description: How many have called home.
          minimum: 0
    Name:
      type: string
      description: One DNS label, other than `all`; it is kept in lower case
      pattern: ^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$
    Need:
      type: object
      required:
      - replica
      - part
      - count
      properties:
        replica:
          type: integer
          maximum: 65535
          description: From 1.
          minimum: 0
        part:
          $ref: "#/components/schemas/Name"
        count:
          type: integer
          maximum: 4294967295
          minimum: 0
        within:
          type:
          - string
          - "null"
          description: >-
            The value that each node must have for the label by which the allocation is
            packed or spread.
        suggested:
          type: string
          description: The nodes that the plane had in mind, as host ranges. Others that fit will do.
    Node:
      type: object
      required:
      - name
      - interfaces
      properties:
        name:
          $ref: "#/components/schemas/Name"
        aliases:
          type: array
          items:
            $ref: "#/components/schemas/Name"
        interfaces:
          type: array
          items:
            $ref: "#/components/schemas/Interface"
          description: The first carries the node's name in DNS, and the others `NODE-INTERFACE`.
        bmc:
          oneOf:
          - $ref: "#/components/schemas/Bmc"
          - type: "null"
        switch_port:
          oneOf:
          - $ref: "#/components/schemas/SwitchPort"
            description: >-
              Where its first interface is plugged in. While that has no MAC, the machine
              found there is enrolled.
          - type: "null"
        serial:
          type:
          - string
          - "null"
          description: The serial number of the product or its board, by which it is enrolled likewise.
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The pinned profile, which wins over every selector.
          - type: "null"
        firmware:
          oneOf:
          - $ref: "#/components/schemas/Firmware"
            description: Replaces what the firmware says of itself.
          - type: "null"
        loader:
          oneOf:
          - $ref: "#/components/schemas/Loader"
            description: Wins over its profile's.
          - type: "null"
        local_boot:
          oneOf:
          - $ref: "#/components/schemas/LocalBoot"
          - type: "null"
        adopted:
          type: boolean
          description: A running machine that is not ours to boot, install or allocate.
        labels:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        vars:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
      additionalProperties: false
    NodeId:
      type: string
      description: Stays with a node for its life
      pattern: ^[0-9a-f]{16}$
    NodeRecord:
      type: object
      required:
      - id
      - node
      properties:
        id:
          $ref: "#/components/schemas/NodeId"
        node:
          $ref: "#/components/schemas/Node"
        fault:
          type:
          - string
          - "null"
          description: >-
            Upstream knows that this record is bad, and why. The controller keeps the
            node's last good version.
    NodeResult:
      type: object
      description: What came of an action for some nodes.
      required:
      - nodes
      - count
      - is_failure
      - message
      properties:
        nodes:
          type: string
          description: As host ranges.
        count:
          type: integer
          minimum: 0
        is_failure:
          type: boolean
        message:
          type: string
          description: Such as `on`.
    Nonce:
      type: string
      description: 128 random bits
      pattern: ^[0-9a-f]{32}$
    Notice:
      type: object
      description: What the plane has for one controller at present.
      required:
      - tag
      - generation
      properties:
        tag:
          type: string
          description: Changes whenever the rest does.
          pattern: ^[0-9A-Za-z._~-]{1,64}$
        generation:
          $ref: "#/components/schemas/Generation"
        approval:
          oneOf:
          - $ref: "#/components/schemas/Approval"
          - type: "null"
        actions:
          type: array
          items:
            $ref: "#/components/schemas/Nonce"
          description: The ids of the actions that wait to be claimed, oldest first.
    Observation:
      type: object
      required:
      - key
      - value
      properties:
        key:
          type: string
          description: |-
            `status`, `traits`, `timeline/NODE_ID`, `hardware/NODE_ID`, `override/KIND/NAME` or `action/ID`.
            An override of state `removed` has `/removed` at the end, since another object may have taken its name.
        value:
          description: |-
            By the key: a `Standing`; a `TraitReport`; an array of `TimelineEntry`, oldest first; `Hardware`; an `Override`; an `Outcome`.
            Null deletes the observation.
    Obstacle:
      type: object
      required:
      - nodes
      - count
      - reason
      properties:
        nodes:
          type: string
          description: As host ranges.
        count:
          type: integer
          minimum: 0
        reason:
          type: string
    Operator:
      type: string
      enum:
      - Any
      - Exists
      - DoesNotExist
      - In
      - NotIn
      - InRegexp
      - Gt
      - Ge
      - Lt
      - Le
      - GtLt
      - GeLe
      - IsTrue
      - IsFalse
    Outcome:
      type: object
      description: What became of an action.
      required:
      - state
      properties:
        state:
          $ref: "#/components/schemas/OutcomeState"
        message:
          type: string
        progress:
          oneOf:
          - $ref: "#/components/schemas/Tally"
            description: "Of an action on many nodes: on how many it has ended, and of how many."
          - type: "null"
        results:
          type: array
          items:
            $ref: "#/components/schemas/NodeResult"
    OutcomeState:
      type: string
      enum:
      - running
      - done
      - failed
      - unknown
    Override:
      type: object
      description: How one of a controller's objects differs from the intent.
      required:
      - kind
      - name
      - state
      properties:
        kind:
          $ref: "#/components/schemas/Kind"
        name:
          $ref: "#/components/schemas/Name"
          description: On the controller, unless it was removed there.
        id:
          oneOf:
          - $ref: "#/components/schemas/NodeId"
            description: The node's id in the intent, unless it was added locally.
          - type: "null"
        state:
          $ref: "#/components/schemas/OverrideState"
        fields:
          type: array
          items:
            $ref: "#/components/schemas/FieldOverride"
          description: Of a changed object or an orphan.
        object:
          description: The whole `Node`, `Profile` or `Definition`, if it was added or is an orphan.
    OverrideState:
      type: string
      enum:
      - changed
      - removed
      - added
      - orphan
    PartLaunch:
      type: object
      required:
      - profile
      properties:
        profile:
          $ref: "#/components/schemas/Name"
        start:
          $ref: "#/components/schemas/Start"
      additionalProperties: false
    Phase:
      type: string
      enum:
      - Failed
      - Releasing
      - Bound
      - Booting
      - Ready
      - Pending
    Pool:
      type: string
      description: A range of addresses, as in 192.0.2.200-192.0.2.250
    Power:
      type: object
      required:
      - command
      properties:
        command:
          $ref: "#/components/schemas/PowerCommand"
        boot:
          oneOf:
          - $ref: "#/components/schemas/BootSource"
            description: For the next boot only, with `on` or `cycle`.
          - type: "null"
        stagger_ms:
          type: integer
          maximum: 65535
          description: The least time between switching on one node and the next.
          minimum: 0
    PowerCommand:
      type: string
      enum:
      - "on"
      - "off"
      - shutdown
      - cycle
      - status
    Problem:
      type: object
      description: One reason to refuse an edit.
      required:
      - message
      properties:
        node:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
        message:
          type: string
        other_node:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The node with which it clashes. The message ends with this name.
          - type: "null"
    Profile:
      type: object
      description: What a node boots.
      required:
      - name
      - kernel
      properties:
        name:
          $ref: "#/components/schemas/Name"
        kernel:
          $ref: "#/components/schemas/BootFile"
        initrds:
          type: array
          items:
            $ref: "#/components/schemas/BootFile"
        files:
          type: object
          description: Served beside the kernel, such as a root image that the command line points to.
          additionalProperties:
            $ref: "#/components/schemas/BootFile"
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        arch:
          oneOf:
          - $ref: "#/components/schemas/Architecture"
            description: What that kernel runs on. Without it, the file's own header says.
          - type: "null"
        architectures:
          type: object
          description: What nodes of another architecture get.
          additionalProperties:
            $ref: "#/components/schemas/FileSet"
          propertyNames:
            type: string
            description: What a kernel runs on.
            enum:
            - x86_64
            - arm64
        loader:
          oneOf:
          - $ref: "#/components/schemas/Loader"
            description: The default is iPXE.
          - type: "null"
        cmdline:
          type: string
        select:
          oneOf:
          - $ref: "#/components/schemas/Selector"
          - type: "null"
        priority:
          type: integer
          format: int32
          description: Among the profiles that select a node, the highest wins.
        templates:
          type: object
          description: Rendered for each node that asks, as `user-data` or a kickstart file is.
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        install:
          type: boolean
          description: It may wipe a disk, so it boots only when it is armed for a node, and then once.
      additionalProperties: false
    ProfileRecord:
      type: object
      required:
      - name
      - revision
      - profile
      properties:
        name:
          $ref: "#/components/schemas/Name"
          description: The same as in `profile`.
        revision:
          type: integer
          maximum: 1000000000
          minimum: 1
        created_unix_ms:
          type: integer
          maximum: 18446744073709551615
          description: For people.
          minimum: 0
        profile:
          $ref: "#/components/schemas/Profile"
    Readiness:
      type: object
      description: Which nodes can boot with the uplink cut.
      properties:
        nodes:
          type: integer
          description: With those of the plane's that are set aside.
          default: 0
          minimum: 0
        nodes_bootable:
          type: integer
          description: |-
            Nodes that have a profile, and a network, a loader and every file for it; and those that are pinned to their
            own disks or to an installer.
          default: 0
          minimum: 0
        nodes_on_own_disk:
          type: integer
          description: Nodes without a profile, which go on to their own disks.
          default: 0
          minimum: 0
        nodes_waiting:
          type: integer
          description: Nodes that boot an earlier revision until the files of the new one are here.
          default: 0
          minimum: 0
        obstacles:
          type: array
          items:
            $ref: "#/components/schemas/Obstacle"
          default: []
        boots:
          type: array
          items:
            $ref: "#/components/schemas/Boots"
          description: What every node that is served boots next.
          default: []
        installs:
          type: array
          items:
            $ref: "#/components/schemas/InstallGroup"
          default: []
    Receipt:
      type: object
      required:
      - incarnation
      - cursor
      properties:
        incarnation:
          oneOf:
          - $ref: "#/components/schemas/Nonce"
            description: The one that the plane follows. If it is not the report's, nothing was applied.
          - type: "null"
        cursor:
          type: integer
          maximum: 18446744073709551615
          description: The plane has stored every change of that incarnation up to this number.
          minimum: 0
    Report:
      type: object
      required:
      - incarnation
      - since
      - through
      - observations
      properties:
        incarnation:
          $ref: "#/components/schemas/Nonce"
        replaces:
          oneOf:
          - $ref: "#/components/schemas/Nonce"
            description: The incarnation of the last receipt, while that is another one.
          - type: "null"
        since:
          type: integer
          description: >-
            The report has every observation whose last change has a number above `since`
            and up to `through`.
          maximum: 9007199254740991
          minimum: 0
        through:
          type: integer
          maximum: 9007199254740991
          minimum: 0
        more:
          type: boolean
          description: Whether later changes are waiting for another report.
          default: false
        sent_unix_ms:
          type: integer
          maximum: 18446744073709551615
          description: The controller's date, which may be wrong.
          minimum: 0
        observations:
          type: array
          items:
            $ref: "#/components/schemas/Observation"
    Role:
      type: string
      enum:
      - primary
      - secondary
    Rule:
      type: object
      properties:
        name:
          type: string
          default: ""
        matchFeatures:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/Term"
          description: All of them must hold.
          default: []
        matchAny:
          type:
          - array
          - "null"
          items:
            $ref: "#/components/schemas/Alternative"
          description: And one of these, if there are any.
          default: []
        labels:
          type:
          - object
          - "null"
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
        vars:
          type:
          - object
          - "null"
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
      additionalProperties: false
    Selector:
      type: string
      description: >-
        Names, host ranges, groups and label tests, as in `r1n[01-40]`, `@gpu`,
        `rack=r1` or `all`
    SetAside:
      type: object
      description: A record of the intent that the controller cannot use.
      required:
      - kind
      - name
      - reason
      - has_earlier
      properties:
        kind:
          $ref: "#/components/schemas/Kind"
        name:
          type: string
          description: A node's id, if its name cannot be read.
        reason:
          type: string
        has_earlier:
          type: boolean
          description: Whether an earlier version is served in its place.
    Share:
      type: object
      description: One domain's part of a plane's allocation. Its primary binds all of it, or none.
      required:
      - id
      - allocation
      - needs
      properties:
        id:
          $ref: "#/components/schemas/Nonce"
        allocation:
          $ref: "#/components/schemas/Allocation"
        needs:
          type: array
          items:
            $ref: "#/components/schemas/Need"
    Standing:
      type: object
      description: How a controller stands.
      properties:
        version:
          type: string
          description: Of the controller's software.
          default: ""
        accepted:
          oneOf:
          - $ref: "#/components/schemas/Generation"
            description: >-
              The generation that it has stored and serves, but for what is set aside or
              waits for files.
          - type: "null"
          default: null
        held:
          oneOf:
          - $ref: "#/components/schemas/Hold"
          - type: "null"
          default: null
        readiness:
          $ref: "#/components/schemas/Readiness"
          default:
            boots: []
            installs: []
            nodes: 0
            nodes_bootable: 0
            nodes_on_own_disk: 0
            nodes_waiting: 0
            obstacles: []
        addressing:
          oneOf:
          - $ref: "#/components/schemas/Addressing"
            description: Its networks, with which a plane can render what a node gets.
          - type: "null"
          default: null
        set_aside:
          type: array
          items:
            $ref: "#/components/schemas/SetAside"
          description: The first 100.
          default: []
        conditions:
          type: array
          items:
            $ref: "#/components/schemas/Condition"
          description: Those that need attention.
          default: []
        allocations:
          type: array
          items:
            $ref: "#/components/schemas/AllocationView"
          description: Its shares, and its own allocations.
          default: []
        hosts:
          type: array
          items:
            $ref: "#/components/schemas/HostView"
          default: []
    Start:
      type: string
      enum:
      - netboot
      - cycle
      - manual
    Subnet:
      type: object
      required:
      - net
      properties:
        net:
          type: string
        pool:
          oneOf:
          - $ref: "#/components/schemas/Pool"
          - type: "null"
        router:
          oneOf:
          - $ref: "#/components/schemas/Ip"
          - type: "null"
        server:
          oneOf:
          - $ref: "#/components/schemas/Ip"
            description: >-
              Our address as this subnet's nodes reach it. Unknown while the interface or
              route is missing.
          - type: "null"
        proxy:
          type: boolean
          description: Another DHCP server gives out its addresses.
    SuppliedFeatures:
      type: object
      description: What a site knows of one node beyond what was found.
      required:
      - name
      - node
      properties:
        name:
          $ref: "#/components/schemas/Name"
        node:
          $ref: "#/components/schemas/Name"
        features:
          oneOf:
          - $ref: "#/components/schemas/Features"
          - type: "null"
        labels:
          type: object
          additionalProperties:
            type: string
          propertyNames:
            type: string
      additionalProperties: false
    Surplus:
      type: object
      required:
      - domain
      - count
      properties:
        domain:
          $ref: "#/components/schemas/Name"
        count:
          type: integer
          minimum: 0
    SwitchPort:
      type: string
      description: A switch and its port, as in sw1:ethernet1/7; it is kept in lower case
    System:
      type: string
      enum:
      - linux
      - windows
    Tally:
      type: object
      required:
      - done
      - total
      properties:
        done:
          type: integer
          minimum: 0
        total:
          type: integer
          minimum: 0
    Term:
      type: object
      required:
      - feature
      properties:
        feature:
          type: string
        matchExpressions:
          type:
          - object
          - "null"
          description: Of a list, one single instance must satisfy them all.
          additionalProperties:
            $ref: "#/components/schemas/Expression"
          propertyNames:
            type: string
        matchName:
          oneOf:
          - $ref: "#/components/schemas/Expression"
            description: The name of one element must satisfy it.
          - type: "null"
        count:
          oneOf:
          - $ref: "#/components/schemas/Expression"
            description: >-
              The number of instances that satisfy the expressions must satisfy it, and may
              then be zero.
          - type: "null"
        negate:
          type: boolean
          description: Turns the result round, for a node of which anything is known.
      additionalProperties: false
    TimelineEntry:
      type: object
      required:
      - unix_ms
      - first_unix_ms
      - count
      - protocol
      - kind
      - message
      properties:
        unix_ms:
          type: integer
          maximum: 18446744073709551615
          description: The latest time that it happened.
          minimum: 0
        first_unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        count:
          type: integer
          maximum: 4294967295
          minimum: 0
        protocol:
          type: string
        kind:
          type: string
          description: A stable word for programs, such as `offered`.
        message:
          type: string
    TraitReport:
      type: object
      description: What a primary has derived for its nodes.
      properties:
        traits:
          type: array
          items:
            $ref: "#/components/schemas/Class_TraitSet"
          default: []
        bindings:
          type: array
          items:
            $ref: "#/components/schemas/Class_Binding"
          default: []
        free:
          type: string
          description: Those that an allocation could take now, as host ranges.
          default: ""
    ValueType:
      type: string
      enum:
      - integer
      - version
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: The credential whose SHA-256 sum the controller sent when it joined.
security:
- bearer: []
