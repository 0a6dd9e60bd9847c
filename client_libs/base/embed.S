// Makes the text of the file PATH the array NAME.
    .section .rodata
    .global NAME
    .hidden NAME
NAME:
    .incbin PATH
    .byte 0
    .section .note.GNU-stack, "", %progbits
