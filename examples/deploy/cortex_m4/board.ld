/* A small part of the board's memory. The link fails if the firmware outgrows it. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 192K
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 24K
}

ENTRY(reset)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    /* First in RAM, so that an overflow runs off the memory and not into the data. */
    .stack (NOLOAD) : { . += 3K; stack_top = .; } > RAM
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    data_in_flash = LOADADDR(.data);
    .bss (NOLOAD) : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
}
