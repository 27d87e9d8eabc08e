//! `execl`, `execle` and `execlp`, which stable Rust cannot define.
//!
//! Each is a few instructions that store the arguments which came in registers just below those
//! which came on the stack. That makes one array of them, however many there are.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int};

use super::calls::{execv, execve, execvp};
use super::environment::Strings;

/// Calls `$with_array` with its first argument, and the address of an array of all the others.
macro_rules! gather {
    ($name:ident, $with_array:ident) => {
        #[cfg_attr(image, unsafe(no_mangle))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // The return address lies between the two halves, so it moves below them for a while.
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                ".cfi_startproc",
                "pop r11; .cfi_def_cfa_offset 0; .cfi_register rip, r11",
                "sub rsp, 48; .cfi_def_cfa_offset 48",
                "mov [rsp], r11; .cfi_offset rip, -48",
                "mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
                "mov [rsp + 32], r8; mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {with_array}",
                "mov r11, [rsp]; mov [rsp + 40], r11; .cfi_offset rip, -8",
                "add rsp, 40; .cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                with_array = sym $with_array,
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72",
                "mov x29, sp",
                "str x1, [sp, 24]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {with_array}",
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
                "ret",
                ".cfi_endproc",
                with_array = sym $with_array,
            );
        }
    };
}

gather!(execl, execv);
gather!(execlp, execvp);
gather!(execle, with_environment_last);

/// # Safety
/// As for `execle`: `args` is a first argument, any others, a null pointer and an environment.
unsafe extern "C" fn with_environment_last(path: *const c_char, args: Strings) -> c_int {
    // SAFETY: the caller's promise. As in glibc, a first argument that is null is not the end.
    unsafe {
        let mut end = args.add(1);
        while !(*end).is_null() {
            end = end.add(1);
        }
        execve(path, args, (*end.add(1)).cast())
    }
}
