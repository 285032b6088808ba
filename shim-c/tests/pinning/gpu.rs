//! The vendors' real libraries: with a GPU for `scripts/gpu`, and without one for
//! `scripts/check-cuda-libraries`. The program for the GPU runs against the test doubles too.

use std::env;
use std::path::{Path, PathBuf};

use tapmalloc_harness::{Build, Run};

use crate::{MODE, double, each_case_of, finding, program, source};

/// How `gpu.c` exits where there is none.
const NO_GPU: i32 = 77;

/// `build` with the shared runtime of the toolkit at `CUDA_HOME`, and with its static one.
fn with_real_runtimes(build: &Build) -> [Build; 2] {
    let home = env::var_os("CUDA_HOME").expect("CUDA_HOME names a CUDA toolkit");
    let folders = ["lib64", "lib", ""].map(|it| Path::new(&home).join(it));
    let has_runtime = |folder: &PathBuf| folder.join("libcudart_static.a").exists();
    let folder = folders.into_iter().find(has_runtime);
    let folder = folder.unwrap_or_else(|| panic!("CUDA_HOME={home:?} has no libcudart_static.a"));
    let shared = build.clone().flag("-DSHARED");
    let shared = shared.flag(format!("-Wl,-rpath,{}", folder.display()));
    let fixed = build.clone().flag(folder.join("libcudart_static.a"));
    [
        shared.flag(folder.join("libcudart.so")),
        fixed.flags(["-ldl", "-lrt"]),
    ]
}

/// Runs every route of each vendor that has a GPU here, and says which do. If none does, it gives
/// the reasons.
fn each_route(
    run: impl Fn(&Build) -> Run,
    with_runtimes: impl Fn(&Build) -> [Build; 2],
) -> Result<Vec<&'static str>, String> {
    let (mut vendors, mut reasons) = (Vec::new(), String::new());
    for (vendor, flag) in [("NVIDIA", "-DNVIDIA"), ("AMD", "-DHIP")] {
        let mut builds = vec![program("gpu.c").flag(flag)];
        let probe = run(&builds[0]).arg("has_a_gpu").output();
        if probe.status.code() == Some(NO_GPU) {
            reasons += &format!("{vendor}: {}", probe.stderr);
            continue;
        }
        if vendor == "NVIDIA" {
            builds.extend(with_runtimes(&program("gpu.c").flag("-DRUNTIME")));
        }
        for build in builds {
            each_case_of(&run(&build));
            each_case_of(&run(&build).env(MODE, "patch"));
        }
        vendors.push(vendor);
    }
    match vendors.is_empty() {
        true => Err(reasons),
        false => Ok(vendors),
    }
}

#[test]
#[ignore = "needs a GPU: scripts/gpu"]
fn on_a_gpu() {
    match each_route(|it| Run::new(it.compile()), with_real_runtimes) {
        Ok(vendors) => println!("Every route raised its events on: {}", vendors.join(", ")),
        Err(reasons) => panic!("This machine has no GPU, so nothing was checked.\n{reasons}"),
    }
}

#[test]
fn on_the_test_doubles() {
    let double = |file, name| double(file, name).flag("-DANY_ARGUMENTS").compile();
    let runtime = double("cuda_runtime.c", "libcudart.so");
    let libraries = [
        double("cuda_driver.c", "libcuda.so.1"),
        double("hip.c", "libamdhip64.so"),
        runtime.clone(),
    ];
    let with_runtimes = |it: &Build| {
        let fixed = it.clone().source(source("cuda_runtime.c"));
        [it.clone().flag(&runtime), fixed]
    };
    let vendors = each_route(|it| finding(&libraries, it), with_runtimes);
    assert_eq!(vendors, Ok(vec!["NVIDIA", "AMD"]));

    let hidden = |it: &Build| {
        let run = Run::new(it.compile()).env("CUDA_VISIBLE_DEVICES", "-1");
        run.env("HIP_VISIBLE_DEVICES", "-1")
    };
    let reasons = each_route(hidden, with_runtimes).unwrap_err();
    assert_eq!(reasons.matches("no GPU: ").count(), 2, "{reasons}");
}

#[test]
#[ignore = "needs NVIDIA's libraries: scripts/check-cuda-libraries"]
fn look_ups_in_the_real_libraries() {
    let driver = [env::var_os("CUDA_DRIVER")
        .expect("CUDA_DRIVER names a libcuda.so.1")
        .into()];
    for build in with_real_runtimes(&program("real_look_ups.c")) {
        let run = finding(&driver, &build).env("CUDA_VISIBLE_DEVICES", "-1");
        each_case_of(&run);
        each_case_of(&run.env(MODE, "reloc"));
    }
}
