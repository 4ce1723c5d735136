//! The static binary's `memcpy` and `memmove` on x86-64.
//!
//! musl's start a string instruction for every copy, however short. That took a quarter of the time
//! of a large listing, and far more than its allocator does.

/// Copies as `memmove` does. It is assembly, as the compiler would turn a loop into a call of itself.
///
/// # Safety
///
/// Both ranges must be valid for `length` bytes.
#[unsafe(naked)]
unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    std::arch::naked_asm!(
        "mov rax, rdi",
        "cmp rdx, 16",
        "jb 4f",
        // The far end is loaded first and stored last, so neither loop needs a remainder.
        "movups xmm1, [rsi]",
        "movups xmm2, [rsi + rdx - 16]",
        "lea r8, [rdx - 16]",
        "mov rcx, rdi",
        "sub rcx, rsi",
        "cmp rcx, rdx",
        "jb 3f",
        "cmp rdx, 2048",
        "jae 7f",
        "xor ecx, ecx",
        "2:",
        "movups xmm0, [rsi + rcx]",
        "movups [rdi + rcx], xmm0",
        "add rcx, 16",
        "cmp rcx, r8",
        "jb 2b",
        "movups [rdi + r8], xmm2",
        "ret",
        // The destination begins within the source, so this goes downwards.
        "3:",
        "movups xmm0, [rsi + r8]",
        "movups [rdi + r8], xmm0",
        "sub r8, 16",
        "jg 3b",
        "movups [rdi], xmm1",
        "ret",
        // 8 to 15 bytes.
        "4:",
        "cmp edx, 8",
        "jb 5f",
        "mov rcx, [rsi]",
        "mov rsi, [rsi + rdx - 8]",
        "mov [rdi], rcx",
        "mov [rdi + rdx - 8], rsi",
        "ret",
        // 4 to 7.
        "5:",
        "cmp edx, 4",
        "jb 6f",
        "mov ecx, [rsi]",
        "mov esi, [rsi + rdx - 4]",
        "mov [rdi], ecx",
        "mov [rdi + rdx - 4], esi",
        "ret",
        // The first, middle and last of up to 3.
        "6:",
        "test edx, edx",
        "jz 8f",
        "mov r8d, edx",
        "shr r8d, 1",
        "movzx ecx, byte ptr [rsi]",
        "movzx r9d, byte ptr [rsi + r8]",
        "movzx esi, byte ptr [rsi + rdx - 1]",
        "mov [rdi], cl",
        "mov [rdi + r8], r9b",
        "mov [rdi + rdx - 1], sil",
        "ret",
        "7:",
        "mov rcx, rdx",
        "rep movsb",
        "8:",
        "ret",
    )
}

#[cfg(target_env = "musl")]
std::arch::global_asm!(
    ".globl memcpy, memmove",
    "memcpy:",
    "memmove:",
    "jmp {}",
    sym copy,
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_overlap_is_copied_and_nothing_else() {
        const FROM: usize = 2200;
        let original = Vec::from_iter((0..3 * FROM).map(|at| (at % 251) as u8));
        for length in (0..70).chain([255, 256, 2047, 2048, 2100]) {
            for to in (FROM - 70..FROM + 70).chain([0, 2 * FROM]) {
                let (mut ours, mut expected) = (original.clone(), original.clone());
                expected.copy_within(FROM..FROM + length, to);
                let start = ours.as_mut_ptr();
                // SAFETY: both ranges end within the vector.
                let returned = unsafe { copy(start.add(to), start.add(FROM), length) };
                assert_eq!(returned, start.wrapping_add(to));
                assert!(ours == expected, "{length} bytes to {to}");
            }
        }
    }
}
