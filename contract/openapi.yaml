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
    Firmware:
      type: string
      description: What a node starts with.
      enum:
      - bios
      - uefi-ia32
      - uefi-x64
      - uefi-arm64
    Generation:
      type: string
      description: A number and a random id
      pattern: ^[0-9]{1,15}-[0-9a-f]{32}$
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
    Interface:
      type: object
      description: >-
        With both a MAC and an IPv4 address it is a DHCP reservation; with only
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
    Kind:
      type: string
      enum:
      - node
      - profile
      - record
    LocalBoot:
      type: string
      description: How iPXE hands over to the node's own disk.
      enum:
      - exit
      - sanboot
    Mac:
      type: string
      description: >-
        A unicast Ethernet address, as in 52:54:00:12:34:56; other usual spellings are
        read too
    Name:
      type: string
      description: One DNS label, other than `all`; it is kept in lower case
      pattern: ^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$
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
        local_boot:
          oneOf:
          - $ref: "#/components/schemas/LocalBoot"
          - type: "null"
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
            `status`, `timeline/NODE_ID`, `hardware/NODE_ID`, `override/node/NAME`, `override/profile/NAME` or `action/ID`.
            An override of state `removed` has `/removed` at the end, since another object may have taken its name.
        value:
          description: |-
            By the key: a `Standing`; an array of `TimelineEntry`, oldest first; `Hardware`; an `Override`; an `Outcome`.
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
          description: The whole `Node` or `Profile`, if it was added or is an orphan.
    OverrideState:
      type: string
      enum:
      - changed
      - removed
      - added
      - orphan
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
    Selector:
      type: string
      description: Names, host ranges and label tests, as in `r1n[01-40]`, `rack=r1` or `all`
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
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
        server:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
            description: >-
              Our address as this subnet's nodes reach it. Unknown while the interface or
              route is missing.
          - type: "null"
    SwitchPort:
      type: string
      description: A switch and its port, as in sw1:ethernet1/7; it is kept in lower case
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
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: The credential whose SHA-256 sum the controller sent when it joined.
security:
- bearer: []
