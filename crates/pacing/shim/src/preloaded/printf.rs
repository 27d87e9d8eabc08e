//! `printf` and its like, which stable Rust cannot define.
//!
//! Each saves the registers that can hold arguments, waits, restores them and jumps to the original.

use core::arch::naked_asm;
use core::ffi::c_void;

use super::original::Original;
use super::stdio;

/// Defines each function. The expression gives its descriptor, from its first argument.
macro_rules! relay {
    ($($name:ident = |$first:ident| $fd:expr;)*) => {
        struct Originals { $($name: Original),* }
        static ORIGINALS: Originals =
            Originals { $($name: Original::new(concat!(stringify!($name), "\0"), None)),* };

        pub fn look_up_all() {
            $(ORIGINALS.$name.address();)*
        }

        $(const _: () = {
            extern "C" fn before($first: *mut c_void) -> *mut c_void {
                stdio::print($fd);
                ORIGINALS.$name.address()
            }

            #[cfg_attr(image, unsafe(no_mangle))]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                // `rax` says how many vector registers are in use.
                #[cfg(target_arch = "x86_64")]
                naked_asm!(
                    ".cfi_startproc",
                    "sub rsp, 184; .cfi_def_cfa_offset 192",
                    ".irp n,0,1,2,3,4,5,6,7",
                    r"movaps [rsp + 16 * \n], xmm\n",
                    ".endr",
                    "mov [rsp + 128], rdi; mov [rsp + 136], rsi; mov [rsp + 144], rdx",
                    "mov [rsp + 152], rcx; mov [rsp + 160], r8; mov [rsp + 168], r9",
                    "mov [rsp + 176], rax",
                    "call {before}",
                    "mov r11, rax",
                    ".irp n,0,1,2,3,4,5,6,7",
                    r"movaps xmm\n, [rsp + 16 * \n]",
                    ".endr",
                    "mov rdi, [rsp + 128]; mov rsi, [rsp + 136]; mov rdx, [rsp + 144]",
                    "mov rcx, [rsp + 152]; mov r8, [rsp + 160]; mov r9, [rsp + 168]",
                    "mov rax, [rsp + 176]",
                    "add rsp, 184; .cfi_def_cfa_offset 8",
                    "jmp r11",
                    ".cfi_endproc",
                    before = sym before,
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    ".cfi_startproc",
                    "stp x29, x30, [sp, -208]!",
                    ".cfi_def_cfa_offset 208; .cfi_offset x29, -208; .cfi_offset x30, -200",
                    "mov x29, sp",
                    "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]",
                    "stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                    "stp q0, q1, [sp, 80]; stp q2, q3, [sp, 112]",
                    "stp q4, q5, [sp, 144]; stp q6, q7, [sp, 176]",
                    "bl {before}",
                    "mov x16, x0",
                    "ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]",
                    "ldp x4, x5, [sp, 48]; ldp x6, x7, [sp, 64]",
                    "ldp q0, q1, [sp, 80]; ldp q2, q3, [sp, 112]",
                    "ldp q4, q5, [sp, 144]; ldp q6, q7, [sp, 176]",
                    "ldp x29, x30, [sp], 208",
                    ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
                    "br x16",
                    ".cfi_endproc",
                    before = sym before,
                );
            }
        };)*
    };
}

relay! {
    printf = |_format| stdio::STDOUT;
    __printf_chk = |_level| stdio::STDOUT;
    // SAFETY: the program has passed it as a stream.
    fprintf = |stream| unsafe { stdio::descriptor(stream) };
    // SAFETY: as above.
    __fprintf_chk = |stream| unsafe { stdio::descriptor(stream) };
}
