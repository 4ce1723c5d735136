//! The system calls that aya does not offer.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type, perf_event_attr};
use bytemuck::Pod;
use nix::time::ClockId;

/// The clock that the probes read.
pub fn monotonic_ns() -> u64 {
    let now = ClockId::CLOCK_MONOTONIC.now();
    now.map_or(0, |now| Duration::from(now).as_nanos() as u64)
}

/// Of this thread. musl's own functions for this only ever fail.
pub fn scheduling_policy() -> io::Result<i32> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) }).map(|it| it as i32)
}

pub fn set_scheduling_policy(policy: i32, priority: i32) -> io::Result<()> {
    // SAFETY: the kernel's `sched_param` is one `int`, which outlives the call.
    let result =
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) };
    checked(result).map(drop)
}

fn empty_attributes() -> bpf_attr {
    // SAFETY: the union holds only integers.
    unsafe { std::mem::zeroed() }
}

fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// # Safety
/// `result` must be that of a call that returns a new descriptor.
unsafe fn owned(result: libc::c_long) -> OwnedFd {
    // SAFETY: the caller says that nothing else owns it.
    unsafe { OwnedFd::from_raw_fd(result as libc::c_int) }
}

/// # Safety
/// Each address in `attributes` must be valid for what `command` does with it.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<libc::c_long> {
    let size = size_of::<bpf_attr>();
    // SAFETY: the attributes are as large as is claimed, and the caller vouches for the rest.
    checked(unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attributes, size) })
}

fn descriptor(fd: BorrowedFd) -> u32 {
    fd.as_raw_fd() as u32
}

pub struct ProgramLoad<'a> {
    pub name: &'a str,
    pub kind: bpf_prog_type,
    pub instructions: &'a [bpf_insn],
    pub license: &'a CStr,
    pub attach_type: u32,
    pub attach_btf_id: u32,
    pub attach_btf: Option<BorrowedFd<'a>>,
}

/// Loads a program. The verifier explains itself in `log`, unless that is empty.
pub fn load_program(load: &ProgramLoad, log: &mut [u8]) -> io::Result<OwnedFd> {
    let mut attributes = empty_attributes();
    // SAFETY: every variant of the union is plain integers.
    let program = unsafe { &mut attributes.__bindgen_anon_3 };
    program.prog_type = load.kind as u32;
    program.insns = load.instructions.as_ptr() as u64;
    program.insn_cnt = load.instructions.len() as u32;
    program.license = load.license.as_ptr() as u64;
    program.expected_attach_type = load.attach_type;
    program.attach_btf_id = load.attach_btf_id;
    program.__bindgen_anon_1.attach_btf_obj_fd = load.attach_btf.map_or(0, descriptor);
    for (into, byte) in program.prog_name.iter_mut().take(15).zip(load.name.bytes()) {
        *into = byte as libc::c_char;
    }
    if !log.is_empty() {
        (program.log_level, program.log_size) = (1, log.len() as u32);
        program.log_buf = log.as_mut_ptr() as u64;
    }
    // A signal interrupts the verifier.
    let mut retries = 0..4;
    loop {
        // SAFETY: the instructions, licence and log outlive the call, which returns a descriptor.
        match unsafe { bpf(bpf_cmd::BPF_PROG_LOAD, &mut attributes).map(|fd| owned(fd)) } {
            Err(error)
                if error.raw_os_error() == Some(libc::EAGAIN) && retries.next().is_some() => {}
            result => return result,
        }
    }
}

/// Attaches to the raw tracepoint `name`, or without one to what the program was loaded for.
pub fn open_raw_tracepoint(name: Option<&CStr>, program: BorrowedFd) -> io::Result<OwnedFd> {
    let mut attributes = empty_attributes();
    attributes.raw_tracepoint.name = name.map_or(0, |name| name.as_ptr() as u64);
    attributes.raw_tracepoint.prog_fd = descriptor(program);
    // SAFETY: the name outlives the call, which returns a descriptor.
    unsafe { bpf(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, &mut attributes).map(|fd| owned(fd)) }
}

pub fn open_program(id: u32) -> io::Result<OwnedFd> {
    let mut attributes = empty_attributes();
    attributes.__bindgen_anon_6.__bindgen_anon_1.prog_id = id;
    // SAFETY: the command uses no address, and returns a descriptor.
    unsafe { bpf(bpf_cmd::BPF_PROG_GET_FD_BY_ID, &mut attributes).map(|fd| owned(fd)) }
}

/// The BTF object of a loaded module.
pub fn module_btf(module: &str) -> io::Result<OwnedFd> {
    let mut id = 0;
    loop {
        let mut attributes = empty_attributes();
        attributes.__bindgen_anon_6.__bindgen_anon_1.start_id = id;
        // SAFETY: the command uses no address, and fills in `next_id`.
        id = unsafe {
            bpf(bpf_cmd::BPF_BTF_GET_NEXT_ID, &mut attributes)?;
            attributes.__bindgen_anon_6.next_id
        };
        let mut attributes = empty_attributes();
        attributes.__bindgen_anon_6.__bindgen_anon_1.btf_id = id;
        // SAFETY: the command uses no address, and returns a descriptor.
        let opened =
            unsafe { bpf(bpf_cmd::BPF_BTF_GET_FD_BY_ID, &mut attributes).map(|fd| owned(fd)) };
        let Ok(btf) = opened else { continue };

        let mut name = [0_u8; 64];
        // SAFETY: the struct holds only integers.
        let mut info: aya_obj::generated::bpf_btf_info = unsafe { std::mem::zeroed() };
        (info.name, info.name_len) = (name.as_mut_ptr() as u64, name.len() as u32);
        let mut attributes = empty_attributes();
        attributes.info.bpf_fd = btf.as_raw_fd() as u32;
        attributes.info.info_len = size_of_val(&info) as u32;
        attributes.info.info = &raw mut info as u64;
        // SAFETY: `info` and `name` outlive the call, and are as large as is claimed.
        let described = unsafe { bpf(bpf_cmd::BPF_OBJ_GET_INFO_BY_FD, &mut attributes) };
        let named =
            CStr::from_bytes_until_nul(&name).is_ok_and(|it| it.to_bytes() == module.as_bytes());
        if described.is_ok() && named {
            return Ok(btf);
        }
    }
}

/// Creates an array of maps, with room for one map of the same type as `inner`.
pub fn create_array_of_maps(inner: BorrowedFd) -> io::Result<OwnedFd> {
    let mut attributes = empty_attributes();
    // SAFETY: every variant of the union is plain integers.
    let map = unsafe { &mut attributes.__bindgen_anon_1 };
    map.map_type = aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_ARRAY_OF_MAPS as u32;
    (map.key_size, map.value_size, map.max_entries) = (4, 4, 1);
    map.inner_map_fd = descriptor(inner);
    // SAFETY: the command uses no address, and returns a descriptor.
    unsafe { bpf(bpf_cmd::BPF_MAP_CREATE, &mut attributes).map(|fd| owned(fd)) }
}

/// Sets the first value of an array, as bytes.
///
/// # Safety
/// `value` must be as large as the map's values.
pub unsafe fn set_first(map: BorrowedFd, value: &[u8]) -> io::Result<()> {
    let key = 0_u32;
    let mut attributes = empty_attributes();
    attributes.__bindgen_anon_2.map_fd = descriptor(map);
    attributes.__bindgen_anon_2.key = &raw const key as u64;
    attributes.__bindgen_anon_2.__bindgen_anon_1.value = value.as_ptr() as u64;
    // SAFETY: an array's keys are `u32`, and the caller vouches for the value.
    unsafe { bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, &mut attributes).map(drop) }
}

/// Makes a map read-only, so that the verifier takes its contents as constants.
pub fn freeze(map: BorrowedFd) -> io::Result<()> {
    let mut attributes = empty_attributes();
    attributes.__bindgen_anon_2.map_fd = descriptor(map);
    // SAFETY: the command uses no address.
    unsafe { bpf(bpf_cmd::BPF_MAP_FREEZE, &mut attributes).map(drop) }
}

/// Reads every entry of a hash map, many per system call. Kernels before Linux 5.6 refuse.
///
/// # Safety
/// `K` and `V` must be as large as the map's keys and values.
pub unsafe fn lookup_batches<K: Pod, V: Pod>(map: BorrowedFd) -> io::Result<Vec<(K, V)>> {
    let batch = (64 * 1024 / size_of::<V>()).clamp(64, 1024);
    let (mut keys, mut values) = (vec![K::zeroed(); batch], vec![V::zeroed(); batch]);
    let mut entries = Vec::new();
    let mut cursor = 0_u32;
    let mut resume = 0;
    loop {
        let mut attributes = empty_attributes();
        attributes.batch.map_fd = descriptor(map);
        attributes.batch.in_batch = resume;
        attributes.batch.out_batch = &raw mut cursor as u64;
        attributes.batch.keys = keys.as_mut_ptr() as u64;
        attributes.batch.values = values.as_mut_ptr() as u64;
        attributes.batch.count = batch as u32;
        // SAFETY: both buffers hold `count` items, and a hash map's cursor is a `u32`.
        let (result, count) = unsafe {
            (
                bpf(bpf_cmd::BPF_MAP_LOOKUP_BATCH, &mut attributes),
                attributes.batch.count,
            )
        };
        let finished = match result {
            Ok(_) => false,
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            Err(error) => return Err(error),
        };
        entries.extend(
            keys.iter()
                .copied()
                .zip(values.iter().copied())
                .take(count as usize),
        );
        if finished {
            return Ok(entries);
        }
        resume = &raw const cursor as u64;
    }
}

/// Deletes keys until one fails. Kernels before Linux 5.6 refuse.
///
/// # Safety
/// `K` must be as large as the map's keys.
pub unsafe fn delete_batch<K: Pod>(map: BorrowedFd, keys: &[K]) -> io::Result<()> {
    let mut attributes = empty_attributes();
    attributes.batch.map_fd = descriptor(map);
    attributes.batch.keys = keys.as_ptr() as u64;
    attributes.batch.count = keys.len() as u32;
    // SAFETY: the buffer holds `count` keys.
    unsafe { bpf(bpf_cmd::BPF_MAP_DELETE_BATCH, &mut attributes).map(drop) }
}

#[derive(Default)]
pub struct PerfEvent<'a> {
    pub kind: u32,
    pub config: u64,
    /// The file and offset of a uprobe.
    pub path: Option<&'a CStr>,
    pub offset: u64,
    /// Without a pid, the event is opened on CPU 0, though its program runs on all CPUs.
    pub pid: Option<u32>,
}

/// Opens a perf event, and runs `program` whenever it fires.
pub fn attach_perf_event(event: &PerfEvent, program: BorrowedFd) -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: libc::c_ulong = 8;
    const ENABLE: u32 = 0x2400;
    const SET_BPF: u32 = 0x4004_2408;
    // SAFETY: the struct holds only integers.
    let mut attributes: perf_event_attr = unsafe { std::mem::zeroed() };
    attributes.size = size_of_val(&attributes) as u32;
    (attributes.type_, attributes.config) = (event.kind, event.config);
    attributes.__bindgen_anon_3.config1 = event.path.map_or(0, |path| path.as_ptr() as u64);
    attributes.__bindgen_anon_4.config2 = event.offset;
    let (pid, cpu) = event.pid.map_or((-1, 0), |pid| (pid as libc::pid_t, -1));
    let attributes = &raw const attributes;
    // SAFETY: the attributes and path outlive the call, which returns a descriptor.
    let event = unsafe {
        owned(checked(libc::syscall(
            libc::SYS_perf_event_open,
            attributes,
            pid,
            cpu,
            -1,
            CLOSE_ON_EXEC,
        ))?)
    };
    for (request, argument) in [(SET_BPF, program.as_raw_fd()), (ENABLE, 0)] {
        // SAFETY: both requests take an integer.
        checked(unsafe { libc::ioctl(event.as_raw_fd(), request as _, argument) }.into())?;
    }
    Ok(event)
}

/// Mounts a file system that needs no options, in no namespace, so that nobody else sees it.
pub fn mount_detached(kind: &CStr) -> io::Result<OwnedFd> {
    const CLOSE_ON_EXEC: libc::c_uint = 1;
    const CREATE: libc::c_uint = 6;
    // SAFETY: the name outlives the calls. The first and last return descriptors.
    unsafe {
        let context = owned(checked(libc::syscall(
            libc::SYS_fsopen,
            kind.as_ptr(),
            CLOSE_ON_EXEC,
        ))?);
        let context = context.as_raw_fd();
        checked(libc::syscall(
            libc::SYS_fsconfig,
            context,
            CREATE,
            0_usize,
            0_usize,
            0,
        ))?;
        Ok(owned(checked(libc::syscall(
            libc::SYS_fsmount,
            context,
            CLOSE_ON_EXEC,
            0,
        ))?))
    }
}
