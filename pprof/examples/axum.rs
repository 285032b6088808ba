//! A service that serves its heap profile and its allocator's metrics, and has a leak to find.
//!
//! ```text
//! cargo run -p tapmalloc-pprof --example axum -- 127.0.0.1:3000
//! curl http://127.0.0.1:3000/leak
//! curl http://127.0.0.1:3000/metrics
//! go tool pprof -top http://127.0.0.1:3000/debug/pprof/heap
//! ```

use std::error::Error;
use std::fmt::Write;
use std::sync::Mutex;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

#[global_allocator]
static GLOBAL: tapmalloc::Tapmalloc = tapmalloc::Tapmalloc;

// The profile runs from the first allocation. `TAPMALLOC_SAMPLE=0` turns it off.
tapmalloc::defaults! { sample = "512 KiB" }

fn main() -> Result<(), Box<dyn Error>> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    // A profile tells of the program's insides. Serve it only where operators alone can reach it.
    let routes = Router::new()
        .route("/debug/pprof/heap", get(heap_profile))
        .route("/metrics", get(async || metrics()))
        .route("/leak", get(async || remember_sessions()));
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        println!("http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}

async fn heap_profile() -> Result<Vec<u8>, (StatusCode, String)> {
    let failed = |error: &dyn Error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string());
    let profile = tokio::task::spawn_blocking(tapmalloc_pprof::heap).await;
    profile.map_err(|it| failed(&it))?.map_err(|it| failed(&it))
}

/// In Prometheus's text format.
fn metrics() -> String {
    let stats = tapmalloc::stats();
    let mut text = String::from("# TYPE tapmalloc_resident_bytes gauge\n");
    for (part, bytes) in [
        ("live", stats.live),
        ("rounding", stats.rounding),
        ("cached", stats.cached),
        ("slab_free", stats.slab_free),
        ("dirty", stats.dirty),
        ("metadata", stats.metadata),
    ] {
        _ = writeln!(text, "tapmalloc_resident_bytes{{part=\"{part}\"}} {bytes}");
    }
    for (name, total) in [
        ("allocations", stats.allocations),
        ("frees", stats.frees),
        ("purges", stats.purges),
        ("system_calls", stats.system_calls),
    ] {
        _ = writeln!(text, "# TYPE tapmalloc_{name}_total counter");
        _ = writeln!(text, "tapmalloc_{name}_total {total}");
    }
    text
}

/// Keeps another 50 MB for good.
#[inline(never)]
fn remember_sessions() -> String {
    static SESSIONS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    let mut sessions = SESSIONS.lock().unwrap();
    for _ in 0..50_000 {
        sessions.push(vec![1; 1000]);
    }
    format!("{} sessions\n", sessions.len())
}
