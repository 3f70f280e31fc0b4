//! Keeps the C library's allocator from holding on to memory that the server has freed.

/// A block this large goes back to the kernel as soon as it is freed.
const OWN_MAPPING_BYTES: i32 = 4 << 20;
/// This much of the heap may stay free, which spares large replies their page faults.
const SPARE_HEAP_BYTES: i32 = 16 << 20;

/// By default glibc gives threads up to eight heaps a core, and each keeps the most that it has
/// ever held, in blocks of up to 32 MiB. Long work moves from thread to thread, so its peak would
/// be kept many times over.
pub fn use_one_heap() {
    for (parameter, value) in [
        (libc::M_ARENA_MAX, 1),
        (libc::M_MMAP_THRESHOLD, OWN_MAPPING_BYTES),
        (libc::M_TRIM_THRESHOLD, SPARE_HEAP_BYTES),
    ] {
        // SAFETY: the call takes no pointer, and refuses a value that it cannot use.
        unsafe { libc::mallopt(parameter, value) };
    }
}
