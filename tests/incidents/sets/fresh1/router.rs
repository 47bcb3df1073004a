// Readers look up routes under a RwLock. A writer rebuilds them while it holds it.
include!("../../programs/span.rs");

use std::hint::black_box;
use std::sync::RwLock;

static ROUTES: RwLock<u64> = RwLock::new(0);

#[inline(never)]
fn rebuild_routes() {
    let mut routes = ROUTES.write().unwrap();
    let end_ns = now_ns() + 220_000_000;
    while now_ns() < end_ns {
        for i in 0..100_000 {
            *routes = black_box(routes.wrapping_mul(31).wrapping_add(i));
        }
    }
}

#[inline(never)]
fn lookup_route() {
    let start_ns = now_ns();
    black_box(*ROUTES.read().unwrap());
    log_span("wait", start_ns, now_ns());
}

fn main() {
    for i in 0..6 {
        spawn(format!("forward-{i}"), || loop {
            lookup_route();
            sleep_ms(4);
        });
    }
    spawn("config-watch".into(), || loop {
        sleep_ms(800);
        rebuild_routes();
    });
    loop {
        std::thread::park();
    }
}
