/* Functions that start in every way that the patcher tells apart. Each returns its argument plus 1.
 * None is followed by padding unless it says so. */
#define FUNCTION(name, code)                                                                       \
    __asm__(".text\n.balign 256\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" code  \
            "\n.size " #name ", . - " #name "\n" FENCE);

#ifdef __x86_64__
/* Live-looking code over all that a short jump reaches. */
#define FENCE ".rept 70\nxor %eax, %eax\n.endr\n"
#define FINISH "lea 1(%rdi), %eax; ret\n"
__asm__(".data\none: .long 1");
FUNCTION(long_first, "mov $1, %eax; add %edi, %eax; ret")
FUNCTION(landing_pad, "endbr64; mov $1, %eax; add %edi, %eax; ret")
FUNCTION(short_first, "mov %edi, %eax; inc %eax; ret; .balign 16")
FUNCTION(frame, "endbr64; push %rbp; mov %rsp, %rbp; push %r12; mov %edi, %r12d; sub $8, %rsp\n"
                "mov $1, %eax; add %r12d, %eax; add $8, %rsp; pop %r12; pop %rbp; ret")
FUNCTION(address, "lea one(%rip), %rax; mov (%rax), %eax; add %edi, %eax; ret")
FUNCTION(constant, "cmpl $1, one(%rip); sete %al; movzbl %al, %eax; add %edi, %eax; ret")
FUNCTION(jump, "jmp 1f; .balign 16; 1:" FINISH)
/* Taken or not as the flags fall. */
FUNCTION(condition, "{disp32} jz 1f;" FINISH "1:" FINISH)
FUNCTION(cramped, "test %edi, %edi; jz 1f;" FINISH "1: mov $1, %eax; ret")
FUNCTION(loop_head, "push %rbx; 1: mov $0, %ebx; test %ebx, %ebx; jnz 1b; pop %rbx;" FINISH)
FUNCTION(call_first, "call 1f; ret; 1:" FINISH)
/* Waits in a loop that starts within the first five bytes. */
FUNCTION(spin, "mov %edi, %eax; 1: cmpl $0, (%rsi); je 1b; inc %eax; ret; .balign 16")
FUNCTION(blank, ".fill 16, 1, 0x90;" FINISH)
#else
#define FENCE ""
#define FINISH "add w0, w0, #1; ret\n"
__asm__(".data\n.balign 4\none: .long 1");
FUNCTION(long_first, FINISH)
FUNCTION(landing_pad, "hint #34;" FINISH)
FUNCTION(short_first, "adr x1, 1f; ldr w1, [x1]; add w0, w0, w1; ret; 1: .long 1")
FUNCTION(frame, "hint #25; stp x29, x30, [sp, #-16]!; ldp x29, x30, [sp], #16; hint #29;" FINISH)
FUNCTION(address, "adrp x1, one; ldr w1, [x1, #:lo12:one]; add w0, w0, w1; ret")
FUNCTION(constant, "ldr w1, 1f; add w0, w0, w1; ret; 1: .long 1")
FUNCTION(jump, "b 1f; brk #0; 1:" FINISH)
FUNCTION(condition, "cbz w0, 1f; cmp w0, #0; cinc w0, w0, ne; ret; 1: mov w0, #1; ret")
FUNCTION(loop_head, "1: mov w1, #0; cbnz w1, 1b;" FINISH)
FUNCTION(call_first, "bl 1f; 1: brk #0")
FUNCTION(spin, "add w0, w0, #1; 1: ldr w2, [x1]; cbz w2, 1b; ret")
FUNCTION(blank, ".rept 4; nop; .endr;" FINISH)
#endif

__attribute__((visibility("hidden"))) int chosen(int);
#ifdef __x86_64__
FUNCTION(chosen, "mov $1, %eax; add %edi, %eax; ret")
#else
FUNCTION(chosen, FINISH)
#endif
static int (*choose(void))(int) { return chosen; }
int indirect(int) __attribute__((ifunc("choose")));
