/* Keeps the code that every process runs in a mapping apart from the hooks, the recorder and the
 * rest. The kernel maps the pages around each one that is touched, up to the whole mapping, and
 * they would all count in the RSS of a program that uses none of them. The unwinding tables, which
 * are seldom read and not executable, make the boundary. Their index, .eh_frame_hdr, must stay on
 * one side of all code: lld sorts its offsets as unsigned, and no unwinder could search it.
 *
 * Anything missing here still works; it only costs that RSS, which a test notices. */
SECTIONS
{
  .text.rare : {
    *(.text.*4heap5front10instrument* .text.*4heap5front7foreign* .text.*4heap5front5route11last_resort*)
    *(.text.*4heap7reclaim5purge* .text.*4heap6direct* .text.*4heap7inspect* .text.*4heap6tcache2gc*)
    *(.text.*4heap7sampler* .text.*4heap6survey*)
    *(.text.*4heap5guard*)
    *(.text.*4heap7reclaim5eager* .text.*4heap7reclaim5decay3run*)
    *(.text.*4heap4init10background3run* .text.*4heap*12each_mapping* .text.*4heap2vm7density*)
    *(.text.*4slab3run*lend_run* .text.*6thread5claim*)
    *(.text.*6wiring*subscribe* .text.*6wiring8announce* .text.*6wiring7install* .text.*9operators4next*)
    *(.text.tapmalloc_* .text.*4heap7reclaim5decay3pay* .text.*7central5state*11restore_run*)
    *(.text.*4free14to_many_owners* .text.*10huge_pages*5spend* .text.*10huge_pages*learn* .text.*6tcache5flush6bypass*)
    *(.text.*6config*12read_default* .text.*6config5table*5named* .text.*4heap4init6change*)
    *(.text.*8redirect8withdraw* .text.*8redirect8redirect17*)
  }
  .eh_frame : { KEEP(*(.eh_frame)) }
  .text.common : {
    *crt*.o(.text) *libc_nonshared.a:*(.text*)
    *(.text.*malloc .text.*free .text.*calloc .text.*realloc .text.*memalign .text.aligned_alloc)
    *(.text.malloc_usable_size .text._?Z?* .text.*tapmalloc9operators*)
    *(.text.*9tapmalloc4heap* .text.*9tapmalloc5chunk* .text.*9tapmalloc4slab*)
    *(.text.*9tapmalloc6thread* .text.*9tapmalloc4sync* .text.*tapmalloc..sync*)
    *(.text.*9tapmalloc2os9c_library*16lock_around_fork*)
    *(.text.*9tapmalloc2os6object* .text.*9tapmalloc2os6memory* .text.*9tapmalloc1c13free_for_null*)
    *(.text.*9tapmalloc3hub* .text.*9tapmalloc6wiring* .text.*4spin4once*)
    *(.text.*at_load* .text.*13at_relocation* .text.*7at_exit*)
    *(.text.*9tapmalloc6config* .text.*9tapmalloc5glibc9functions* .text.*tapmalloc_reloc4fork*)
    *(.text.*tapmalloc_reloc11definitions* .text.*tapmalloc_reloc6object* .text.*tapmalloc_reloc6symbol*)
    *(.text.*tapmalloc_reloc6loader* .text.*tapmalloc_reloc7resolve* .text.*tapmalloc_reloc5pages*)
    *(.text.*9tapmalloc2os6random* .text.*Option*7or_else*)
    *(.text.*tapmalloc_reloc8redirect* .text.*Iterator8find_map5check*)
  }
  .init : { KEEP(*(SORT_NONE(.init))) }
  .fini : { KEEP(*(SORT_NONE(.fini))) }
  .plt : { *(.plt) }
}
INSERT AFTER .text;

/* The large tables go last, so that the small variables that start-up writes share a few pages. */
SECTIONS
{
  .bss.tables : {
    *(.bss.*7central5table5FIRST* .bss.*8registry8REGISTRY* .bss.*7journal7ENTRIES* .bss.*7monitor5STATE*)
    *(.bss.*5hooks5HOOKS* .bss.*6shield8MAPPINGS* .bss.*8segments5HINTS* .bss.*5fence7SCRATCH*)
    *(.bss.*8page_map4ROOT*)
  }
}
INSERT AFTER .bss;
