// The workloads' own clock: see spans.py.

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
    fn gettid() -> i32;
}

fn now_ns() -> i64 {
    const CLOCK_MONOTONIC: i32 = 1;
    let mut time = [0; 2];
    unsafe { clock_gettime(CLOCK_MONOTONIC, &mut time) };
    time[0] * 1_000_000_000 + time[1]
}

fn log_span(label: &str, start_ns: i64, end_ns: i64) {
    use std::io::Write;
    let line = format!("{label} {} {start_ns} {end_ns}\n", unsafe { gettid() });
    let path = std::env::var("SPANS").unwrap();
    let mut spans = std::fs::File::options().append(true).open(path).unwrap();
    spans.write_all(line.as_bytes()).unwrap();
}

fn sleep_ms(ms: u64) {
    std::thread::sleep(std::time::Duration::from_millis(ms));
}

fn spawn(name: String, function: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().name(name).spawn(function).unwrap();
}
