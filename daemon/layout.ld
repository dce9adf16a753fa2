/* The kernel maps a program 64 KiB or more at a time, and the compiler interleaves its crates, so code that never runs
   would be resident with its neighbours. This keeps together what a daemon may never need. The patterns match v0
   mangled names, in which each part of a path follows its length. A wrong one costs only memory. */
SECTIONS {
  .text.seldom : {
    /* Every start runs these, so they must not match further down. */
    *(.text._R*12clap_builder6derive*augment* .text._R*8rackboot3cli8dispatch* .text._R*8rackboot3cli3run*)
    /* Templates. */
    *(.text._R*9minijinja* .text._R*13granit_parser* .text._R*17rackboot_contract8template8document*)
    /* Commands, and the files that they read. */
    *(.text._R*8rackboot3cli* .text._R*12clap_builder6output13help_template*)
    *(.text._R*12serde_saphyr* .text._R*11encoding_rs* .text._R*_3csv*)
    *(.text._R*9indicatif* .text._R*_7console* .text._R*7reqwest8blocking*)
    /* Backtraces. */
    *(.text._R*5gimli4read* .text._R*9addr2line4unit* .text._R*9symbolize5gimli* .text._R*14rustc_demangle*)
    /* OpenCHAMI. */
    *(.text._R*8rackboot4sync9openchami* .text._R*5serde7private2de*)
    /* BMCs, the probe, and what an operator asks about hardware. */
    *(.text._R*8rackboot3bmc7redfish* .text._R*8rackboot3bmc4jobs* .text._R*8rackboot3bmc5power*)
    *(.text._R*8rackboot3bmc7con* .text._R*8rackboot3bmc7reading* .text._R*8rackboot3bmc6search* .text._R*5tokio7process*)
    *(.text._R*8rackboot5probe* .text._R*8rackboot8hardware9approving* .text._R*11miniz_oxide*)
    *(.text._R*17rackboot_contract8hardware8approval* .text._R*17rackboot_contract8hardware5check*)
    *(.text._R*17rackboot_contract8hardware10comparison* .text._R*17rackboot_contract8hardware7summary*)
    /* Rules, devices, allocations and adopted hosts. */
    *(.text._R*10regex_lite* .text._R*17rackboot_contract8features4rule* .text._R*17rackboot_contract8features10expression*)
    *(.text._R*17rackboot_contract8features10definition* .text._R*17rackboot_contract8features11explanation*)
    *(.text._R*17rackboot_contract8features5sheet* .text._R*17rackboot_contract8features10evaluation*)
    *(.text._R*17rackboot_contract8hardware7devices* .text._R*17rackboot_contract6export* .text._R*8rackboot5hosts*)
    *(.text._R*17rackboot_contract10allocation* .text._R*14rackboot_admin6groups* .text._R*14rackboot_admin10conditions*)
    /* Reading and writing what only those features' routes take. Their handlers are set up at each start. */
    *(.text._R*17rackboot_contract3api8hardware*10serde_core* .text._R*10serde_core*17rackboot_contract3api8hardware*)
    *(.text._R*17rackboot_contract3api5hosts*10serde_core* .text._R*10serde_core*17rackboot_contract3api5hosts*)
    *(.text._R*17rackboot_contract3api6groups*10serde_core* .text._R*10serde_core*17rackboot_contract3api6groups*)
    *(.text._R*17rackboot_contract3api11allocations*10serde_core* .text._R*10serde_core*17rackboot_contract3api11allocations*)
    *(.text._R*17rackboot_contract3api5power*10serde_core* .text._R*10serde_core*17rackboot_contract3api5power*)
    *(.text._R*17rackboot_contract3api5fleet*10serde_core* .text._R*10serde_core*17rackboot_contract3api5fleet*)
    *(.text._R*17rackboot_contract8hardware5facts*10serde_core* .text._R*10serde_core*17rackboot_contract8hardware5facts*)
    /* TLS with other servers than a plane. */
    *(.text._R*6rustls6client5tls12* .text._R*6webpki11verify_cert*)
    *edwards25519*(.text*) *chacha*(.text*) *sha1-*(.text*) *rsa*.o(.text*) *dsa*.o(.text*)
    *(.text.*mldsa* .text.*ml_dsa* .text.*p521* .text.*p384* .text.*RSA_*)
    /* Forwarded DNS. */
    *(.text._R*13hickory_proto*)
  }
} INSERT AFTER .text;

SECTIONS {
  .rodata.seldom : { *(.rodata._R*11encoding_rs*) *edwards25519*(.rodata*) }
} INSERT AFTER .rodata;
