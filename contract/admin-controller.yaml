# Generated from the code: RACKBOOT_WRITE_OPENAPI=1 cargo test published
openapi: "3.1.0"
info:
  title: rackboot controller admin
  description: The admin API of the rackboot daemon, on its Unix socket.
  license:
    name: MIT OR Apache-2.0
  version: "1"
paths:
  /v1/nodes/search:
    post:
      summary: List nodes.
      description: The selector is the body, since a list of names can be longer than any URL.
      operationId: search_nodes
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/NodeView"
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
  /v1/profiles:
    get:
      summary: List profiles, with their revisions.
      operationId: list_profiles
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/ProfileView"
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
  /v1/objects:
    get:
      summary: Export all objects, in the form that an edit applies.
      operationId: export
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Objects"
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
  /v1/timeline:
    get:
      summary: Show a machine, and what it has asked for.
      operationId: timeline
      parameters:
      - name: of
        in: query
        description: A node's name, or any MAC or IP address.
        required: true
        schema:
          type: string
      responses:
        "200":
          description: The node, if it is one, and its events
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Timeline"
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
  /v1/render:
    get:
      summary: Show what a node's next boot gets.
      operationId: render
      parameters:
      - name: of
        in: query
        description: A node's name, or one of its addresses.
        required: true
        schema:
          type: string
      - name: document
        in: query
        description: The document whose content to show.
        required: false
        schema:
          type: string
      - name: profile
        in: query
        description: A profile to preview, in place of the node's own.
        required: false
        schema:
          $ref: "#/components/schemas/Name"
      - name: arch
        in: query
        description: Whose files and values to use, in a profile for two architectures.
        required: false
        schema:
          $ref: "#/components/schemas/Architecture"
      responses:
        "200":
          description: As the node would get it
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Rendering"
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
  /v1/hardware:
    get:
      summary: Show all that is known of a node's hardware.
      operationId: show_hardware
      parameters:
      - name: of
        in: query
        description: A node's name, or any MAC or IP address.
        required: true
        schema:
          type: string
      responses:
        "200":
          description: It has no `sources` if nothing is known
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Hardware"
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
  /v1/hardware/compare:
    post:
      summary: Group nodes by their hardware.
      operationId: compare_hardware
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: With the odd ones out
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Comparison"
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
  /v1/edits:
    post:
      summary: Make an edit, all or nothing.
      operationId: submit_edit
      parameters:
      - name: dry_run
        in: query
        description: Check the edit and report its effect, but change nothing.
        required: false
        schema:
          type: boolean
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Edit"
        required: true
      responses:
        "200":
          description: What it did. A refusal has status 422 and `problems`
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/EditReport"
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
  /v1/artifacts:
    post:
      summary: Store a file, for an edit to name.
      operationId: upload
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "200":
          description: Its sum and size
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Artifact"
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
  "/v1/artifacts/{sha256}":
    get:
      summary: Ask whether the server has a file.
      operationId: artifact
      parameters:
      - name: sha256
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Digest"
      responses:
        "200":
          description: It has an intact copy
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Artifact"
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
  /v1/groups:
    get:
      summary: List groups, with their members.
      operationId: list_groups
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/GroupView"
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
  "/v1/groups/{name}/explanation":
    get:
      summary: Show why a node is in a group, or is not.
      operationId: explain_group
      parameters:
      - name: name
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - name: node
        in: query
        description: A node's name, or one of its addresses.
        required: true
        schema:
          type: string
      responses:
        "200":
          description: Each term, and whether it holds
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Explanation"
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
  /v1/capacity:
    get:
      summary: Show how many nodes each domain has, in all and free, by group.
      operationId: show_capacity
      responses:
        "200":
          description: By domain. A controller has one entry
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/DomainCapacity"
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
  /v1/nodes/export:
    post:
      summary: Write nodes and their groups for another tool.
      operationId: export_nodes
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ExportRequest"
        required: true
      responses:
        "200":
          description: The file
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Exported"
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
  /v1/devices/search:
    post:
      summary: List the accelerators, SmartNICs and NVMe drives of some nodes.
      operationId: search_devices
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: The nodes that have any, by name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/NodeDevices"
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
  /v1/device-profiles:
    get:
      summary: List device profiles.
      operationId: list_device_profiles
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/DeviceProfile"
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
  /v1/allocations:
    get:
      summary: List allocations.
      operationId: list_allocations
      responses:
        "200":
          description: The server's own first
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/AllocationView"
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
    post:
      summary: Make an allocation. The same one again changes nothing.
      operationId: add_allocation
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Allocation"
        required: true
      responses:
        "200":
          description: How it stands at first
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/AllocationView"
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
  /v1/allocations/check:
    post:
      summary: Ask whether all of several allocations could be made. None is.
      operationId: check_allocations
      requestBody:
        content:
          application/json:
            schema:
              type: array
              items:
                $ref: "#/components/schemas/Allocation"
        required: true
      responses:
        "200":
          description: Each would be taken, though perhaps as pending
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  "/v1/allocations/{name}/remove":
    post:
      summary: Give an allocation's nodes back.
      operationId: remove_allocation
      parameters:
      - name: name
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      responses:
        "200":
          description: It is gone, or releasing
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/hosts:
    get:
      summary: List adopted hosts.
      operationId: list_hosts
      responses:
        "200":
          description: In the order of their adoption
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/HostView"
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
    post:
      summary: Adopt, refresh, upgrade or release hosts.
      operationId: command_hosts
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/HostOrder"
        required: true
      responses:
        "200":
          description: One action, which has begun
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  /v1/conditions:
    get:
      summary: List an object's conditions.
      operationId: list_conditions
      parameters:
      - name: kind
        in: query
        required: true
        schema:
          type: string
          description: What has conditions.
          enum:
          - node
          - profile
          - group
          - allocation
          - host
          - domain
          - controller
      - name: name
        in: query
        description: A controller needs none for itself.
        required: false
        schema:
          type: string
      responses:
        "200":
          description: All that it has
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/Condition"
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
  /v1/status:
    get:
      summary: Show how many nodes can boot, and what needs attention.
      operationId: show_status
      responses:
        "200":
          description: This controller
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Status"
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
  /v1/leases:
    get:
      summary: List the pool addresses that are leased or set aside.
      operationId: list_leases
      responses:
        "200":
          description: By address
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/LeaseView"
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
  /v1/reload:
    post:
      summary: Read the configuration again.
      operationId: reload
      responses:
        "200":
          description: It is served
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/backup:
    get:
      summary: Download the configuration and a consistent copy of all state, secrets included.
      operationId: backup
      responses:
        "200":
          description: What `rackboot restore` reads
          content:
            application/x-tar: {}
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
  /v1/installs:
    post:
      summary: Arm one boot of an installer, or cancel that.
      operationId: install
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/InstallOrder"
        required: true
      responses:
        "200":
          description: What it did
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  /v1/sync/join:
    post:
      summary: Follow a plane.
      operationId: join
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Token"
        required: true
      responses:
        "200":
          description: It has joined, and has tried a first contact
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SyncStatus"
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
  /v1/sync/leave:
    post:
      summary: Stop following the plane, and keep all nodes and profiles.
      operationId: leave
      responses:
        "200":
          description: It has left
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/sync:
    get:
      summary: Show how following the plane goes.
      operationId: sync_status
      responses:
        "200":
          description: As it stands
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SyncStatus"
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
  /v1/sync/now:
    post:
      summary: Make contact at once. If that fails, the status is 503.
      operationId: sync_now
      responses:
        "200":
          description: After the contact
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SyncStatus"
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
  /v1/sync/held:
    get:
      summary: Show the change that waits for approval.
      operationId: show_held
      responses:
        "200":
          description: And its effect
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/HeldChange"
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
  /v1/sync/approve:
    post:
      summary: Apply the change that waits for approval.
      operationId: approve_held
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Approve"
        required: true
      responses:
        "200":
          description: It is served
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/HeldChange"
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
  /v1/overrides:
    get:
      summary: List how the served objects differ from the plane's.
      operationId: list_overrides
      responses:
        "200":
          description: By name
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/OverrideView"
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
  /v1/overrides/drop:
    post:
      summary: Go back to what the plane says.
      operationId: drop_overrides
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OverrideChoice"
        required: true
      responses:
        "200":
          description: What the edit did
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  /v1/discovery:
    get:
      summary: List the machines that are no node.
      operationId: list_unknown
      parameters:
      - name: of
        in: query
        description: >-
          A MAC address, address, serial number or switch port. Only those machines are
          listed, and with their features.
        required: false
        schema:
          type: string
      responses:
        "200":
          description: By kind and switch port
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/UnknownMachine"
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
  /v1/discovery/approve:
    post:
      summary: Make nodes of unknown machines, all or none.
      operationId: approve_unknown
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Admission"
        required: true
      responses:
        "200":
          description: Which became which
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Admitted"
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
  /v1/discovery/forget:
    post:
      summary: Forget unknown machines, until they are seen again.
      operationId: forget_unknown
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Forgetting"
        required: true
      responses:
        "200":
          description: How many
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/discovery/findings:
    get:
      summary: List the machines that are missing, miscabled, replaced or not expected.
      operationId: check_expected
      responses:
        "200":
          description: By kind
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/Finding"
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
  /v1/devices:
    post:
      summary: Put devices into maintenance, enable them or forget them.
      operationId: command_devices
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/DeviceOrder"
        required: true
      responses:
        "200":
          description: One action, which has ended
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  /v1/bmcs/search:
    post:
      summary: List the BMCs of some nodes.
      operationId: search_bmcs
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: By node
          content:
            application/json:
              schema:
                type: array
                items:
                  $ref: "#/components/schemas/BmcView"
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
  /v1/bmcs/login:
    post:
      summary: Store a login. Where several select a node, the newest counts.
      operationId: log_in
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/BmcLogin"
        required: true
      responses:
        "200":
          description: It is stored
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/bmcs/logout:
    post:
      summary: Remove the login that was stored for this very selector.
      operationId: log_out
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: It is removed
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/bmcs/approve:
    post:
      summary: >-
        Let passwords go to BMCs that were enrolled by themselves, and pin the new keys
        that BMCs have shown.
      operationId: approve_bmcs
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: Which were waiting
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/bmcs/refresh:
    post:
      summary: Read BMCs now, also those that refused their login.
      operationId: refresh_bmcs
      requestBody:
        content:
          text/plain:
            schema:
              $ref: "#/components/schemas/Selector"
        required: true
      responses:
        "200":
          description: One action, which has begun
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  /v1/discovery/scan:
    post:
      summary: Look for BMCs by SSDP, among the pool's leases, and in a subnet.
      operationId: scan
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Scan"
        required: true
      responses:
        "200":
          description: How many answered
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Done"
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
  /v1/power:
    post:
      summary: Switch nodes, or read their power state.
      operationId: power
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/PowerOrder"
        required: true
      responses:
        "200":
          description: One action, which has begun
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Issued"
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
  "/v1/actions/{id}":
    get:
      summary: >-
        Show how far an action has come. The last 32 that ended are kept until the
        daemon stops.
      operationId: show_action
      parameters:
      - name: id
        in: path
        required: true
        schema:
          $ref: "#/components/schemas/Nonce"
      responses:
        "200":
          description: Its outcome is `running` until it ends
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ActionView"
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
  /v1/console:
    get:
      summary: Open a node's serial console.
      description: "The request needs `Connection: upgrade` and `Upgrade: console`. The connection then carries the console's bytes."
      operationId: open_console
      parameters:
      - name: node
        in: query
        required: true
        schema:
          $ref: "#/components/schemas/Name"
      - name: force
        in: query
        description: End the session that someone else has.
        required: false
        schema:
          type: boolean
      responses:
        "101":
          description: It is open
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
    ActionState:
      type: string
      enum:
      - waiting
      - expired
      - claimed
    ActionView:
      type: object
      required:
      - id
      - controller
      - what
      - state
      properties:
        id:
          $ref: "#/components/schemas/Nonce"
        controller:
          type: string
          description: Empty on the controller itself.
        what:
          type: string
          description: Such as `drop the overrides of n[1-4]`.
        state:
          $ref: "#/components/schemas/ActionState"
        outcome:
          oneOf:
          - $ref: "#/components/schemas/Outcome"
          - type: "null"
    Admission:
      type: object
      description: Which unknown machines to make nodes of.
      properties:
        machines:
          type: array
          items:
            type: string
          description: Each by a MAC address, address, serial number or switch port.
          default: []
        all:
          type: boolean
          description: >-
            All of the kind, in the order of their switch ports, but for those that may
            replace a node.
          default: false
        kind:
          oneOf:
          - $ref: "#/components/schemas/MachineKind"
            description: >-
              With `all`, the default is `server`. For named machines it corrects what they
              were taken for.
          - type: "null"
          default: null
        name:
          type:
          - string
          - "null"
          description: A name or a host range, of which the unused names are taken in order.
          default: null
        node:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The node that the one machine is, or replaces.
          - type: "null"
          default: null
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
            description: Of the first machine. The others count up.
          - type: "null"
          default: null
        bmc_ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
          default: null
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        labels:
          type: object
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        dry_run:
          type: boolean
          default: false
      additionalProperties: false
    Admitted:
      type: object
      required:
      - machines
      - effect
      properties:
        machines:
          type: array
          items:
            $ref: "#/components/schemas/AdmittedMachine"
        effect:
          $ref: "#/components/schemas/EditReport"
    AdmittedMachine:
      type: object
      required:
      - machine
      - node
      properties:
        machine:
          type: string
        node:
          $ref: "#/components/schemas/Name"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
        bmc:
          oneOf:
          - $ref: "#/components/schemas/Bmc"
          - type: "null"
        switch_port:
          oneOf:
          - $ref: "#/components/schemas/SwitchPort"
          - type: "null"
        replaces:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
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
    Approve:
      type: object
      required:
      - generation
      properties:
        generation:
          $ref: "#/components/schemas/Generation"
          description: The one that is held.
      additionalProperties: false
    Architecture:
      type: string
      description: What a kernel runs on.
      enum:
      - x86_64
      - arm64
    Artifact:
      type: object
      required:
      - sha256
      - size
      properties:
        sha256:
          $ref: "#/components/schemas/Digest"
        size:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
    Aspect:
      type: object
      required:
      - name
      - value
      properties:
        name:
          type: string
        value:
          type: string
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
    BmcLogin:
      type: object
      description: How to log in to some nodes' BMCs. No answer ever holds the password.
      required:
      - nodes
      - user
      - password
      properties:
        nodes:
          $ref: "#/components/schemas/Selector"
        user:
          type: string
        password:
          type: string
          writeOnly: true
        port:
          type:
          - integer
          - "null"
          maximum: 65535
          description: Redfish's, if it is not 443.
          minimum: 0
        session:
          type: boolean
          description: For a BMC that has HTTP Basic authentication switched off.
        ipmi:
          type: boolean
          description: Use only IPMI, as for a BMC whose Redfish needs a licence.
        cipher_suite:
          type:
          - integer
          - "null"
          maximum: 255
          description: IPMI's. By default ipmitool chooses.
          minimum: 0
      additionalProperties: false
    BmcState:
      type: string
      enum:
      - waiting
      - ok
      - ipmi
      - unapproved
      - no_address
      - no_login
      - refused
      - key_changed
      - failing
    BmcView:
      type: object
      required:
      - node
      - state
      - message
      properties:
        node:
          $ref: "#/components/schemas/Name"
        mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
            description: Where it is reached at present.
          - type: "null"
        user:
          type:
          - string
          - "null"
        state:
          $ref: "#/components/schemas/BmcState"
        message:
          type: string
        key:
          oneOf:
          - $ref: "#/components/schemas/Digest"
            description: The sum of the TLS key that is pinned.
          - type: "null"
        new_key:
          oneOf:
          - $ref: "#/components/schemas/Digest"
            description: The one that it showed instead.
          - type: "null"
        read_unix_ms:
          type:
          - integer
          - "null"
          maximum: 18446744073709551615
          description: When it was last read whole.
          minimum: 0
    Board:
      type: object
      required:
      - until_unix_ms
      properties:
        serial:
          type:
          - string
          - "null"
        mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
        until_unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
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
    Capacity:
      type: object
      required:
      - total
      - free
      properties:
        total:
          type: integer
          minimum: 0
        free:
          type: integer
          description: Those that an allocation could take now.
          minimum: 0
    Comparison:
      type: object
      required:
      - families
      - without_facts
      properties:
        families:
          type: array
          items:
            $ref: "#/components/schemas/Family"
          description: The largest first.
        without_facts:
          type: string
          description: As host ranges, like all lists of nodes here.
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
    DefinitionChange:
      type: object
      required:
      - kind
      - name
      - is_removed
      properties:
        kind:
          $ref: "#/components/schemas/Kind"
        name:
          $ref: "#/components/schemas/Name"
        is_removed:
          type: boolean
        nodes:
          type:
          - integer
          - "null"
          description: How many are in the group, where that is known yet.
          minimum: 0
    Device:
      type: object
      required:
      - kind
      - source
      - slot
      - state
      - in_maintenance
      - history
      properties:
        kind:
          $ref: "#/components/schemas/DeviceKind"
        source:
          $ref: "#/components/schemas/DeviceSource"
        slot:
          type: string
          description: A PCI address, or the BMC's name for the slot.
        serial:
          type:
          - string
          - "null"
        vendor:
          type:
          - string
          - "null"
          description: In lower case, such as `nvidia`.
        model:
          type:
          - string
          - "null"
        pci_ids:
          type:
          - string
          - "null"
          description: Such as `10de:2330`.
        link_width:
          type:
          - integer
          - "null"
          maximum: 255
          minimum: 0
        max_link_width:
          type:
          - integer
          - "null"
          maximum: 255
          minimum: 0
        state:
          $ref: "#/components/schemas/DeviceState"
        in_maintenance:
          type: boolean
          description: It outlasts the card's absence.
        accepted_width:
          type:
          - integer
          - "null"
          maximum: 255
          description: The width at which an operator has enabled it, as in a slot that has no more.
          minimum: 0
        history:
          type: array
          items:
            $ref: "#/components/schemas/DeviceEvent"
          description: The last ones, oldest first.
    DeviceCommand:
      type: string
      enum:
      - maintain
      - enable
      - forget
    DeviceEvent:
      type: object
      required:
      - unix_ms
      - message
      properties:
        unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        message:
          type: string
    DeviceKind:
      type: string
      enum:
      - gpu
      - fpga
      - ai
      - vector
      - smartnic
      - nvme
    DeviceOrder:
      type: object
      required:
      - nodes
      - device
      - command
      properties:
        nodes:
          $ref: "#/components/schemas/Selector"
        device:
          type: string
          description: A slot, a PCI address or a serial number.
        command:
          $ref: "#/components/schemas/DeviceCommand"
        wait_seconds:
          type:
          - integer
          - "null"
          description: "Only on the plane: how long controllers have to claim it. The default is 30."
          maximum: 3600
          minimum: 1
      additionalProperties: false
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
    DeviceSource:
      type: string
      enum:
      - probe
      - redfish
    DeviceState:
      type: string
      enum:
      - enabled
      - maintenance
      - degraded
      - missing
      - replaced
    Difference:
      type: object
      required:
      - aspect
      - value
      - usual
      properties:
        aspect:
          type: string
        value:
          type: string
        usual:
          type: string
    Digest:
      type: string
      description: A SHA-256 sum
      pattern: ^[0-9a-f]{64}$
    Domain:
      type: object
      required:
      - name
      - select
      properties:
        name:
          $ref: "#/components/schemas/Name"
        select:
          $ref: "#/components/schemas/Selector"
      additionalProperties: false
    DomainCapacity:
      type: object
      required:
      - is_unknown
      - all
      - groups
      - device_profiles
      properties:
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: None on a controller.
          - type: "null"
        is_unknown:
          type: boolean
          description: >-
            Its primary is silent or missing, so these are its last figures, and none is
            free.
        all:
          $ref: "#/components/schemas/Capacity"
        groups:
          type: object
          description: Those that have any node here.
          additionalProperties:
            $ref: "#/components/schemas/Capacity"
          propertyNames:
            type: string
            description: One DNS label, other than `all`; it is kept in lower case
            pattern: ^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$
        device_profiles:
          type: object
          additionalProperties:
            $ref: "#/components/schemas/Capacity"
          propertyNames:
            type: string
            description: One DNS label, other than `all`; it is kept in lower case
            pattern: ^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$
    DomainChange:
      type: object
      required:
      - name
      properties:
        name:
          $ref: "#/components/schemas/Name"
        nodes:
          type:
          - integer
          - "null"
          description: How many it selects. None if the domain was removed.
          minimum: 0
    Done:
      type: object
      description: The answer to a command that has no other.
      required:
      - message
      properties:
        message:
          type: string
    Download:
      type: object
      description: A file that is not here yet.
      required:
      - file
      - sha256
      - size
      - fetched
      - is_needed
      properties:
        file:
          type: string
          description: Such as `the kernel of profile compute, revision 3`.
        sha256:
          $ref: "#/components/schemas/Digest"
        size:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        fetched:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        is_needed:
          type: boolean
          description: Whether any node is to boot it.
        failure:
          type:
          - string
          - "null"
          description: Of the last attempt.
    Edit:
      oneOf:
      - type: object
        description: Adds or wholly replaces each object, and leaves all others alone.
        required:
        - apply
        properties:
          apply:
            $ref: "#/components/schemas/Objects"
            description: Adds or wholly replaces each object, and leaves all others alone.
      - type: object
        description: Adds each node or patches the one of that name.
        required:
        - import_nodes
        properties:
          import_nodes:
            type: array
            items:
              type: array
              items: false
              prefixItems:
              - type: string
                description: One DNS label, other than `all`; it is kept in lower case
                pattern: ^[0-9A-Za-z]([0-9A-Za-z-]{0,61}[0-9A-Za-z])?$
              - type: object
                properties:
                  name:
                    oneOf:
                    - $ref: "#/components/schemas/Name"
                    - type: "null"
                    default: null
                  interface:
                    oneOf:
                    - $ref: "#/components/schemas/Name"
                      description: Which interface `mac`, `ip` and `ipv6` are for. The default is the first.
                    - type: "null"
                    default: null
                  mac:
                    oneOf:
                    - $ref: "#/components/schemas/Mac"
                    - type: "null"
                    default: null
                  ip:
                    oneOf:
                    - $ref: "#/components/schemas/Ipv4"
                    - type: "null"
                    default: null
                  ipv6:
                    oneOf:
                    - $ref: "#/components/schemas/Ipv6"
                    - type: "null"
                    default: null
                  bmc_mac:
                    oneOf:
                    - $ref: "#/components/schemas/Mac"
                    - type: "null"
                    default: null
                  bmc_ip:
                    oneOf:
                    - $ref: "#/components/schemas/Ipv4"
                    - type: "null"
                    default: null
                  bmc_name:
                    oneOf:
                    - $ref: "#/components/schemas/Name"
                    - type: "null"
                    default: null
                  bmc_switch_port:
                    oneOf:
                    - $ref: "#/components/schemas/SwitchPort"
                    - type: "null"
                    default: null
                  switch_port:
                    oneOf:
                    - $ref: "#/components/schemas/SwitchPort"
                    - type: "null"
                    default: null
                  serial:
                    type:
                    - string
                    - "null"
                    default: null
                  interfaces:
                    type: array
                    items:
                      $ref: "#/components/schemas/Interface"
                    description: Replaces the whole list, unless it is empty.
                    default: []
                  profile:
                    oneOf:
                    - $ref: "#/components/schemas/Name"
                    - type: "null"
                    default: null
                  firmware:
                    oneOf:
                    - $ref: "#/components/schemas/Firmware"
                    - type: "null"
                    default: null
                  loader:
                    oneOf:
                    - $ref: "#/components/schemas/Loader"
                    - type: "null"
                    default: null
                  local_boot:
                    oneOf:
                    - $ref: "#/components/schemas/LocalBoot"
                    - type: "null"
                    default: null
                  aliases:
                    type: array
                    items:
                      $ref: "#/components/schemas/Name"
                    default: []
                  labels:
                    type: object
                    default: {}
                    additionalProperties:
                      type: string
                    propertyNames:
                      type: string
                      description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
                  vars:
                    type: object
                    default: {}
                    additionalProperties:
                      type: string
                    propertyNames:
                      type: string
                      description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
                  unset:
                    type: array
                    items:
                      type: string
                    description: Fields to clear first, such as `profile` or `labels.rack`.
                    default: []
                additionalProperties: false
            description: Adds each node or patches the one of that name.
      - type: object
        required:
        - add_node
        properties:
          add_node:
            type: object
            required:
            - name
            - patch
            properties:
              name:
                $ref: "#/components/schemas/Name"
              patch:
                $ref: "#/components/schemas/NodePatch"
      - type: object
        required:
        - set_nodes
        properties:
          set_nodes:
            type: object
            required:
            - nodes
            - patch
            properties:
              nodes:
                $ref: "#/components/schemas/Selector"
              patch:
                $ref: "#/components/schemas/NodePatch"
      - type: object
        required:
        - remove_nodes
        properties:
          remove_nodes:
            type: object
            required:
            - nodes
            properties:
              nodes:
                $ref: "#/components/schemas/Selector"
      - type: object
        required:
        - add_profile
        properties:
          add_profile:
            type: object
            required:
            - name
            - patch
            properties:
              name:
                $ref: "#/components/schemas/Name"
              patch:
                $ref: "#/components/schemas/ProfilePatch"
      - type: object
        description: Adds the profile if it is new.
        required:
        - set_profile
        properties:
          set_profile:
            type: object
            description: Adds the profile if it is new.
            required:
            - name
            - patch
            properties:
              name:
                $ref: "#/components/schemas/Name"
              patch:
                $ref: "#/components/schemas/ProfilePatch"
      - type: object
        required:
        - remove_profile
        properties:
          remove_profile:
            type: object
            required:
            - name
            properties:
              name:
                $ref: "#/components/schemas/Name"
      - type: object
        required:
        - add_domain
        properties:
          add_domain:
            $ref: "#/components/schemas/Domain"
      - type: object
        description: Adds the domain if it is new.
        required:
        - set_domain
        properties:
          set_domain:
            $ref: "#/components/schemas/Domain"
            description: Adds the domain if it is new.
      - type: object
        required:
        - remove_domain
        properties:
          remove_domain:
            type: object
            required:
            - name
            properties:
              name:
                $ref: "#/components/schemas/Name"
      - type: object
        required:
        - remove_definition
        properties:
          remove_definition:
            type: object
            required:
            - kind
            - name
            properties:
              kind:
                $ref: "#/components/schemas/Kind"
              name:
                $ref: "#/components/schemas/Name"
    EditReport:
      type: object
      required:
      - added_nodes
      - changed_nodes
      - removed_nodes
      - profiles
      - unchanged
      - next_boots
      - notes
      properties:
        added_nodes:
          type: array
          items:
            $ref: "#/components/schemas/Name"
        changed_nodes:
          type: array
          items:
            $ref: "#/components/schemas/Name"
        removed_nodes:
          type: array
          items:
            $ref: "#/components/schemas/Name"
        profiles:
          type: array
          items:
            $ref: "#/components/schemas/ProfileChange"
        domains:
          type: array
          items:
            $ref: "#/components/schemas/DomainChange"
        definitions:
          type: array
          items:
            $ref: "#/components/schemas/DefinitionChange"
        installs:
          type: array
          items:
            $ref: "#/components/schemas/InstallChange"
        unchanged:
          type: integer
          description: Objects that were named and are already as asked.
          minimum: 0
        next_boots:
          type: array
          items:
            $ref: "#/components/schemas/NextBoots"
          description: The nodes that will boot something else than before.
        notes:
          type: array
          items:
            type: string
    Explanation:
      type: object
      required:
      - group
      - node
      - is_member
      - terms
      properties:
        group:
          $ref: "#/components/schemas/Name"
        node:
          $ref: "#/components/schemas/Name"
        is_member:
          type: boolean
        terms:
          type: array
          items:
            $ref: "#/components/schemas/Verdict"
    ExportFormat:
      type: string
      enum:
      - ranges
      - slurm
      - ansible
      - prometheus
    ExportRequest:
      type: object
      required:
      - nodes
      - format
      properties:
        nodes:
          $ref: "#/components/schemas/Selector"
        format:
          $ref: "#/components/schemas/ExportFormat"
        port:
          type:
          - integer
          - "null"
          maximum: 65535
          description: The one that Prometheus scrapes. The default is 9100.
          minimum: 0
      additionalProperties: false
    Exported:
      type: object
      required:
      - content
      properties:
        content:
          type: string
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
    FactSource:
      type: object
      required:
      - name
      - unix_ms
      properties:
        name:
          type: string
          description: "`network`, `probe` or `redfish`."
        unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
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
    Family:
      type: object
      description: The nodes of one maker and model.
      required:
      - count
      - usual
      - alike
      - odd
      properties:
        product:
          type:
          - string
          - "null"
        count:
          type: integer
          minimum: 0
        usual:
          type: array
          items:
            $ref: "#/components/schemas/Aspect"
          description: What most of them have.
        alike:
          type: string
          description: Those that have just that, as far as is known.
        odd:
          type: array
          items:
            $ref: "#/components/schemas/Oddity"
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
    Finding:
      type: object
      description: One way in which what was found is not what is expected.
      required:
      - kind
      - subject
      - message
      properties:
        kind:
          $ref: "#/components/schemas/FindingKind"
        subject:
          type: string
          description: A node's name, or an unknown machine's id.
        message:
          type: string
    FindingKind:
      type: string
      enum:
      - missing
      - miscabled
      - replaced
      - doubtful
      - extra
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
    Forgetting:
      type: object
      properties:
        machines:
          type: array
          items:
            type: string
          default: []
        all:
          type: boolean
          default: false
      additionalProperties: false
    Generation:
      type: string
      description: A number and a random id
      pattern: ^[0-9]{1,15}-[0-9a-f]{32}$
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
    GroupView:
      type: object
      required:
      - group
      - count
      - nodes
      properties:
        group:
          $ref: "#/components/schemas/Group"
        count:
          type: integer
          minimum: 0
        nodes:
          type: string
          description: As host ranges.
    Hardware:
      type: object
      description: All that the sources say of one machine.
      properties:
        serial:
          type:
          - string
          - "null"
          default: null
        macs:
          type: array
          items:
            $ref: "#/components/schemas/Mac"
          description: The one that it boots from first.
          default: []
        switch_ports:
          type: array
          items:
            $ref: "#/components/schemas/SwitchPort"
          default: []
        summary:
          $ref: "#/components/schemas/Summary"
          default:
            accelerator_ids: null
            accelerator_models: null
            accelerators: null
            bios: null
            bmc_firmware: null
            cores: null
            cpu: null
            dimm_slots: []
            dimms: null
            disks: null
            drives: null
            memory_gib: null
            model: null
            narrow_links: null
            nics: null
            sockets: null
            threads: null
            vendor: null
        sources:
          type: array
          items:
            $ref: "#/components/schemas/FactSource"
          description: Oldest first.
          default: []
        earlier_boards:
          type: array
          items:
            $ref: "#/components/schemas/Board"
          description: What stood in the node's place before, oldest first.
          default: []
        devices:
          type: array
          items:
            $ref: "#/components/schemas/Device"
          description: A list of machines leaves them out.
          default: []
        features:
          $ref: "#/components/schemas/Features"
          description: >-
            As in Node Feature Discovery's `NodeFeature`. A list of machines leaves them
            empty.
          default:
            attributes: {}
            flags: {}
            instances: {}
    HeldChange:
      type: object
      description: A held generation, and what applying it would do.
      required:
      - hold
      - effect
      properties:
        hold:
          $ref: "#/components/schemas/Hold"
        effect:
          $ref: "#/components/schemas/EditReport"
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
    HostOrder:
      type: object
      required:
      - command
      properties:
        command:
          $ref: "#/components/schemas/HostCommand"
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: "Only on the plane: whose primary does it. Hosts that are adopted already need none."
          - type: "null"
        wait_seconds:
          type:
          - integer
          - "null"
          description: "Only on the plane: how long controllers have to claim it. The default is 30."
          maximum: 3600
          minimum: 1
      additionalProperties: false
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
    InstallChange:
      type: object
      required:
      - nodes
      properties:
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The installer that is armed. None if the install is cancelled.
          - type: "null"
        nodes:
          type: array
          items:
            $ref: "#/components/schemas/Name"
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
    InstallOrder:
      type: object
      required:
      - nodes
      properties:
        nodes:
          $ref: "#/components/schemas/Selector"
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The installer. The default is each node's own.
          - type: "null"
        cancel:
          type: boolean
        wait_seconds:
          type:
          - integer
          - "null"
          description: "Only on the plane: how long controllers have to claim it. The default is 30."
          maximum: 3600
          minimum: 1
        dry_run:
          type: boolean
      additionalProperties: false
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
    Issued:
      type: object
      description: >-
        What a command did at once, and on the plane the actions that carry out the
        rest.
      required:
      - actions
      properties:
        effect:
          oneOf:
          - $ref: "#/components/schemas/EditReport"
          - type: "null"
        actions:
          type: array
          items:
            $ref: "#/components/schemas/ActionView"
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
    LeaseView:
      type: object
      required:
      - ip
      - mac
      - state
      - seconds_left
      properties:
        ip:
          $ref: "#/components/schemas/Ip"
        mac:
          $ref: "#/components/schemas/Mac"
        hostname:
          type:
          - string
          - "null"
        state:
          type: string
          description: "`bound`; why the address is set aside: `declined` or `in-use`; or `foreign`, for one from another server."
        seconds_left:
          type: integer
          maximum: 4294967295
          minimum: 0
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
    MachineKind:
      type: string
      enum:
      - server
      - bmc
      - switch
      - other
    MachineState:
      type: string
      enum:
      - seen
      - probing
      - waiting
      - probed
      - declared
      - replacement
      - doubtful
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
    NetworkView:
      type: object
      required:
      - proxy
      properties:
        interface:
          type:
          - string
          - "null"
        subnet:
          type:
          - string
          - "null"
        pool:
          oneOf:
          - $ref: "#/components/schemas/Pool"
          - type: "null"
        proxy:
          type: boolean
          description: Another DHCP server gives out its addresses.
        server:
          oneOf:
          - $ref: "#/components/schemas/Ip"
          - type: "null"
        waiting:
          type:
          - string
          - "null"
          description: Why it is not served at present.
    NextBoot:
      type: object
      required:
      - reason
      properties:
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: None for the node's own disk.
          - type: "null"
        revision:
          type:
          - integer
          - "null"
          maximum: 4294967295
          minimum: 0
        reason:
          type: string
        cmdline:
          type:
          - string
          - "null"
          description: Only a controller can render it.
        obstacle:
          type:
          - string
          - "null"
          description: What keeps the node from booting this with the uplink cut.
    NextBoots:
      type: object
      required:
      - nodes
      properties:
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
        nodes:
          type: array
          items:
            $ref: "#/components/schemas/Name"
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
    NodeDevices:
      type: object
      required:
      - node
      - faults
      - devices
      properties:
        node:
          $ref: "#/components/schemas/Name"
        faults:
          type: array
          items:
            type: string
          description: Such as `7 of 8 GPUs`.
        devices:
          type: array
          items:
            $ref: "#/components/schemas/Device"
    NodeId:
      type: string
      description: Stays with a node for its life
      pattern: ^[0-9a-f]{16}$
    NodePatch:
      type: object
      properties:
        name:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        interface:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: Which interface `mac`, `ip` and `ipv6` are for. The default is the first.
          - type: "null"
          default: null
        mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
          default: null
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
          default: null
        ipv6:
          oneOf:
          - $ref: "#/components/schemas/Ipv6"
          - type: "null"
          default: null
        bmc_mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
          default: null
        bmc_ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
          default: null
        bmc_name:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        bmc_switch_port:
          oneOf:
          - $ref: "#/components/schemas/SwitchPort"
          - type: "null"
          default: null
        switch_port:
          oneOf:
          - $ref: "#/components/schemas/SwitchPort"
          - type: "null"
          default: null
        serial:
          type:
          - string
          - "null"
          default: null
        interfaces:
          type: array
          items:
            $ref: "#/components/schemas/Interface"
          description: Replaces the whole list, unless it is empty.
          default: []
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
          default: null
        firmware:
          oneOf:
          - $ref: "#/components/schemas/Firmware"
          - type: "null"
          default: null
        loader:
          oneOf:
          - $ref: "#/components/schemas/Loader"
          - type: "null"
          default: null
        local_boot:
          oneOf:
          - $ref: "#/components/schemas/LocalBoot"
          - type: "null"
          default: null
        aliases:
          type: array
          items:
            $ref: "#/components/schemas/Name"
          default: []
        labels:
          type: object
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        vars:
          type: object
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        unset:
          type: array
          items:
            type: string
          description: Fields to clear first, such as `profile` or `labels.rack`.
          default: []
      additionalProperties: false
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
    NodeView:
      allOf:
      - $ref: "#/components/schemas/Node"
        description: The fields that `rackboot export` writes.
      - type: object
        required:
        - id
        - next_boot
        properties:
          id:
            $ref: "#/components/schemas/NodeId"
          mac:
            oneOf:
            - $ref: "#/components/schemas/Mac"
              description: Of the first interface.
            - type: "null"
          ip:
            oneOf:
            - $ref: "#/components/schemas/Ipv4"
            - type: "null"
          groups:
            type: array
            items:
              $ref: "#/components/schemas/Name"
          derived_labels:
            type: object
            description: The labels that it has from its facts, from rules and from its allocation.
            additionalProperties:
              type: string
            propertyNames:
              type: string
          next_boot:
            $ref: "#/components/schemas/NextBoot"
          last_event:
            oneOf:
            - $ref: "#/components/schemas/TimelineEntry"
            - type: "null"
          install:
            oneOf:
            - $ref: "#/components/schemas/InstallView"
            - type: "null"
          placement:
            oneOf:
            - $ref: "#/components/schemas/Placement"
              description: Only on the plane.
            - type: "null"
    Nonce:
      type: string
      description: 128 random bits
      pattern: ^[0-9a-f]{32}$
    Objects:
      type: object
      description: What `rackboot apply` reads and `rackboot export` writes.
      properties:
        domains:
          type: array
          items:
            $ref: "#/components/schemas/Domain"
          description: Only a plane has any.
        profiles:
          type: array
          items:
            $ref: "#/components/schemas/Profile"
        nodes:
          type: array
          items:
            $ref: "#/components/schemas/Node"
        groups:
          type: array
          items:
            $ref: "#/components/schemas/Group"
        feature_rules:
          type: array
          items:
            $ref: "#/components/schemas/FeatureRule"
        node_features:
          type: array
          items:
            $ref: "#/components/schemas/SuppliedFeatures"
        device_profiles:
          type: array
          items:
            $ref: "#/components/schemas/DeviceProfile"
        host_scripts:
          type: array
          items:
            $ref: "#/components/schemas/HostScripts"
      additionalProperties: false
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
    Oddity:
      type: object
      required:
      - nodes
      - count
      - differences
      properties:
        nodes:
          type: string
        count:
          type: integer
          minimum: 0
        differences:
          type: array
          items:
            $ref: "#/components/schemas/Difference"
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
    OverrideChoice:
      type: object
      description: Which overrides to drop or accept.
      properties:
        nodes:
          oneOf:
          - $ref: "#/components/schemas/Selector"
          - type: "null"
          default: null
        profiles:
          type: array
          items:
            $ref: "#/components/schemas/Name"
          default: []
        definitions:
          type: array
          items:
            $ref: "#/components/schemas/Name"
          description: Groups and the like.
          default: []
        fields:
          type: array
          items:
            type: string
          description: With none, all fields.
          default: []
        controller:
          type:
          - string
          - "null"
          description: Only on the plane. With none, all controllers.
          default: null
        wait_seconds:
          type:
          - integer
          - "null"
          description: "Only for a drop on the plane: how long controllers have to claim it. The default is 30."
          default: null
          maximum: 3600
          minimum: 1
        dry_run:
          type: boolean
          default: false
      additionalProperties: false
    OverrideState:
      type: string
      enum:
      - changed
      - removed
      - added
      - orphan
    OverrideView:
      allOf:
      - $ref: "#/components/schemas/Override"
      - type: object
        properties:
          controller:
            type:
            - string
            - "null"
            description: Only on the plane.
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
    Placement:
      type: object
      description: Where a node is in the fleet.
      required:
      - is_unknown
      properties:
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
          - type: "null"
        moving_from:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The domain that has yet to let go of it.
          - type: "null"
        controller:
          type:
          - string
          - "null"
          description: The domain's primary.
        seconds_since_contact:
          type:
          - integer
          - "null"
          maximum: 18446744073709551615
          minimum: 0
        is_unknown:
          type: boolean
          description: >-
            Whether that controller is silent or missing, so that the node may have done
            more than is shown.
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
    PowerOrder:
      type: object
      required:
      - nodes
      - power
      properties:
        nodes:
          $ref: "#/components/schemas/Selector"
        power:
          $ref: "#/components/schemas/Power"
        wait_seconds:
          type:
          - integer
          - "null"
          description: "Only on the plane: how long controllers have to claim it. The default is 30."
          maximum: 3600
          minimum: 1
        dry_run:
          type: boolean
      additionalProperties: false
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
    ProfileChange:
      type: object
      required:
      - name
      properties:
        name:
          $ref: "#/components/schemas/Name"
        revision:
          type:
          - integer
          - "null"
          maximum: 4294967295
          description: None if the profile was removed.
          minimum: 0
    ProfilePatch:
      type: object
      properties:
        arch:
          oneOf:
          - $ref: "#/components/schemas/Architecture"
            description: >-
              Which architecture `kernel`, `initrds` and `files` are for. The default is that
              of the profile's own kernel.
          - type: "null"
          default: null
        kernel_arch:
          oneOf:
          - $ref: "#/components/schemas/Architecture"
            description: What the header of `kernel` says that it runs on, if the caller has read that.
          - type: "null"
          default: null
        kernel:
          oneOf:
          - $ref: "#/components/schemas/BootFile"
          - type: "null"
          default: null
        initrds:
          type: array
          items:
            $ref: "#/components/schemas/BootFile"
          description: Replaces the whole list, unless it is empty.
          default: []
        files:
          type: object
          default: {}
          additionalProperties:
            $ref: "#/components/schemas/BootFile"
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        loader:
          oneOf:
          - $ref: "#/components/schemas/Loader"
          - type: "null"
          default: null
        cmdline:
          type:
          - string
          - "null"
          default: null
        select:
          oneOf:
          - $ref: "#/components/schemas/Selector"
          - type: "null"
          default: null
        priority:
          type:
          - integer
          - "null"
          format: int32
          default: null
        templates:
          type: object
          default: {}
          additionalProperties:
            type: string
          propertyNames:
            type: string
            description: Up to 63 bytes of letters, digits and _-./, starting with a letter or digit
        install:
          type: boolean
          description: Marks it as an installer, for good.
          default: false
        unset:
          type: array
          items:
            type: string
          description: |-
            Fields to clear first: `initrds`, `select`, `loader`, `arch`, `files.NAME`, `templates.NAME` or
            `architectures.NAME`.
          default: []
      additionalProperties: false
    ProfileView:
      type: object
      required:
      - name
      - revision
      - nodes
      - revisions
      properties:
        name:
          $ref: "#/components/schemas/Name"
        revision:
          type: integer
          maximum: 4294967295
          minimum: 0
        nodes:
          type: integer
          description: How many nodes boot it next.
          minimum: 0
        revisions:
          type: array
          items:
            $ref: "#/components/schemas/Revision"
          description: Those that are kept, newest first.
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
    Rendering:
      type: object
      description: What a node's next boot gets.
      required:
      - documents
      properties:
        profile:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: None for the node's own disk.
          - type: "null"
        revision:
          type:
          - integer
          - "null"
          maximum: 4294967295
          minimum: 0
        cmdline:
          type:
          - string
          - "null"
        script:
          type:
          - string
          - "null"
          description: Only from a controller, and only for what the node does boot next.
        documents:
          type: array
          items:
            type: string
          description: Their names.
        content:
          type:
          - string
          - "null"
          description: Of the document that was asked for.
    Revision:
      type: object
      description: >-
        One state of a profile. It never changes, so a boot that has begun sees it to
        the end.
      required:
      - number
      - created_unix_ms
      - profile
      properties:
        number:
          type: integer
          maximum: 4294967295
          minimum: 0
        created_unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        profile:
          $ref: "#/components/schemas/Profile"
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
    Scan:
      type: object
      properties:
        subnet:
          type:
          - string
          - "null"
          description: Each address of it is asked too. It must lie in a configured network.
          default: null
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
    Start:
      type: string
      enum:
      - netboot
      - cycle
      - manual
    Status:
      allOf:
      - $ref: "#/components/schemas/Readiness"
      - type: object
        required:
        - version
        - uptime_seconds
        - profiles
        - leases
        - networks
        - conditions
        properties:
          version:
            type: string
          uptime_seconds:
            type: integer
            maximum: 18446744073709551615
            minimum: 0
          quiet_nodes:
            type:
            - string
            - "null"
            description: Nodes that stopped in the middle of a boot, as host ranges.
          profiles:
            type: integer
            minimum: 0
          leases:
            type: integer
            minimum: 0
          networks:
            type: array
            items:
              $ref: "#/components/schemas/NetworkView"
          conditions:
            type: array
            items:
              $ref: "#/components/schemas/Condition"
          sync:
            oneOf:
            - $ref: "#/components/schemas/SyncStatus"
              description: None unless a plane is followed.
            - type: "null"
    Summary:
      type: object
      description: What is absent is unknown.
      properties:
        vendor:
          type:
          - string
          - "null"
          default: null
        model:
          type:
          - string
          - "null"
          default: null
        cpu:
          type:
          - string
          - "null"
          default: null
        sockets:
          type:
          - integer
          - "null"
          maximum: 4294967295
          default: null
          minimum: 0
        cores:
          type:
          - integer
          - "null"
          maximum: 4294967295
          default: null
          minimum: 0
        threads:
          type:
          - integer
          - "null"
          maximum: 4294967295
          default: null
          minimum: 0
        memory_gib:
          type:
          - integer
          - "null"
          maximum: 4294967295
          description: What is installed or, where that is unknown, what the kernel has.
          default: null
          minimum: 0
        dimms:
          type:
          - string
          - "null"
          description: Such as `16 x 32 GiB`.
          default: null
        dimm_slots:
          type: array
          items:
            type: string
          description: Those that are filled.
          default: []
        accelerators:
          type:
          - string
          - "null"
          description: Such as `8 x gpu`.
          default: null
        accelerator_models:
          type:
          - string
          - "null"
          default: null
        accelerator_ids:
          type:
          - string
          - "null"
          default: null
        narrow_links:
          type:
          - string
          - "null"
          description: Such as `1 x 8 of 16 lanes`, for accelerators and NICs.
          default: null
        disks:
          type:
          - string
          - "null"
          description: >-
            Only a probe sees the first two, and only a BMC the drives behind a RAID
            controller.
          default: null
        nics:
          type:
          - string
          - "null"
          default: null
        drives:
          type:
          - string
          - "null"
          default: null
        bios:
          type:
          - string
          - "null"
          default: null
        bmc_firmware:
          type:
          - string
          - "null"
          default: null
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
    SyncStatus:
      type: object
      required:
      - url
      - set_aside
      - overrides
      - unreported
      - downloads
      - conditions
      properties:
        url:
          type: string
          description: That of the plane's which is in use, or OpenCHAMI's.
        domain:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: These three are None with OpenCHAMI.
          - type: "null"
        controller:
          type:
          - string
          - "null"
        role:
          oneOf:
          - $ref: "#/components/schemas/Role"
          - type: "null"
        seconds_since_contact:
          type:
          - integer
          - "null"
          maximum: 18446744073709551615
          description: None if there was none since the start.
          minimum: 0
        accepted:
          oneOf:
          - $ref: "#/components/schemas/Generation"
          - type: "null"
        held:
          oneOf:
          - $ref: "#/components/schemas/Hold"
          - type: "null"
        set_aside:
          type: array
          items:
            $ref: "#/components/schemas/SetAside"
        overrides:
          type: integer
          minimum: 0
        unreported:
          type: integer
          description: Observations that the plane has yet to store.
          minimum: 0
        downloads:
          type: array
          items:
            $ref: "#/components/schemas/Download"
        conditions:
          type: array
          items:
            $ref: "#/components/schemas/Condition"
          description: They describe `accepted`.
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
    Timeline:
      type: object
      required:
      - events
      properties:
        node:
          oneOf:
          - $ref: "#/components/schemas/NodeView"
            description: None if the MAC or address belongs to no node.
          - type: "null"
        events:
          type: array
          items:
            $ref: "#/components/schemas/TimelineEntry"
          description: Oldest first.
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
    Token:
      type: object
      description: It is shown this once.
      required:
      - token
      properties:
        token:
          type: string
    UnknownMachine:
      type: object
      description: Something that is no node.
      required:
      - id
      - kind
      - state
      - last_seen_unix_ms
      - hardware
      properties:
        id:
          type: string
          description: "What commands call it: a MAC address or, where none is known, an address."
        kind:
          $ref: "#/components/schemas/MachineKind"
        firmware:
          oneOf:
          - $ref: "#/components/schemas/Firmware"
          - type: "null"
        ip:
          oneOf:
          - $ref: "#/components/schemas/Ipv4"
          - type: "null"
        vendor_class:
          type:
          - string
          - "null"
        hostname:
          type:
          - string
          - "null"
        bmc_mac:
          oneOf:
          - $ref: "#/components/schemas/Mac"
          - type: "null"
        state:
          $ref: "#/components/schemas/MachineState"
        node:
          oneOf:
          - $ref: "#/components/schemas/Name"
            description: The one that it fits, replaces or may be.
          - type: "null"
        last_seen_unix_ms:
          type: integer
          maximum: 18446744073709551615
          minimum: 0
        hardware:
          $ref: "#/components/schemas/Hardware"
    ValueType:
      type: string
      enum:
      - integer
      - version
    Verdict:
      type: object
      required:
      - place
      - term
      - holds
      - found
      properties:
        place:
          type: string
          description: "`select`, or the rule."
        term:
          type: string
        holds:
          type: boolean
        found:
          type: string
          description: What the node has instead.
