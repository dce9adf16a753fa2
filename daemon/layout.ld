/* The kernel maps a program 64 KiB or more at a time, and the compiler interleaves its crates, so code that never runs
   would be resident with its neighbours. This keeps together what a daemon may never need. The patterns match mangled
   names: a module's functions, and then its types' trait methods. A wrong one costs only memory. */
SECTIONS {
  .text.seldom : {
    /* Every start runs these, so they must not match further down. */
    *(.text._ZN*clap_builder..derive*augment* .text._ZN8rackboot3cli8dispatch* .text._ZN8rackboot3cli3run*)
    /* Templates. */
    *(.text._ZN9minijinja* .text._ZN*_$LT$minijinja..* .text._ZN*$u20$as$u20$minijinja..*)
    *(.text._ZN13granit_parser* .text._ZN*_$LT$granit_parser..* .text._ZN17rackboot_contract8template8document*)
    /* Commands, and the files that they read. */
    *(.text._ZN8rackboot3cli* .text._ZN*_$LT$rackboot..cli..* .text._ZN12clap_builder6output13help_template*)
    *(.text._ZN12serde_saphyr* .text._ZN*serde_saphyr..*$u20$as$u20$serde_core* .text._ZN*_$LT$serde_saphyr..*)
    *(.text._ZN17annotate_snippets* .text._ZN11encoding_rs* .text._ZN3csv*)
    *(.text._ZN9indicatif* .text._ZN7console* .text._ZN7reqwest8blocking*)
    /* Backtraces. */
    *(.text._R*5gimli4read* .text._R*9addr2line4unit* .text._R*11miniz_oxide7inflate* .text._R*9symbolize5gimli*)
    /* OpenCHAMI. */
    *(.text._ZN8rackboot4sync9openchami* .text._ZN*_$LT$rackboot..sync..openchami*)
    *(.text._ZN5serde7private2de* .text._ZN*_$LT$serde..private..de..*)
    /* BMCs, the probe, and what an operator asks about hardware. */
    *(.text._ZN8rackboot3bmc7redfish* .text._ZN8rackboot3bmc4jobs* .text._ZN8rackboot3bmc5power*)
    *(.text._ZN8rackboot3bmc7con* .text._ZN8rackboot3bmc7reading* .text._ZN8rackboot3bmc6search* .text._ZN5tokio7process*)
    *(.text._ZN8rackboot5probe* .text._ZN8rackboot8hardware9approving* .text._ZN11miniz_oxide*)
    *(.text._ZN17rackboot_contract8hardware8approval* .text._ZN17rackboot_contract8hardware5check*)
    *(.text._ZN17rackboot_contract8hardware10comparison* .text._ZN17rackboot_contract8hardware7summary*)
    /* TLS with other servers than a plane. */
    *(.text._ZN6rustls6client5tls12* .text._ZN*_$LT$rustls..client..tls12* .text._ZN6webpki11verify_cert*)
    *edwards25519*(.text*) *chacha*(.text*) *sha1-*(.text*) *rsa*.o(.text*) *dsa*.o(.text*)
    *(.text.*mldsa* .text.*ml_dsa* .text.*p521* .text.*p384* .text.*RSA_*)
    /* Forwarded DNS. */
    *(.text._ZN13hickory_proto* .text._ZN*_$LT$hickory_proto..*)
  }
} INSERT AFTER .text;

SECTIONS {
  .rodata.seldom : { *(.rodata._ZN11encoding_rs*) *edwards25519*(.rodata*) }
} INSERT AFTER .rodata;
