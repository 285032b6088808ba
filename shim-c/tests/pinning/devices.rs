//! Device memory, through the software device and test doubles of the vendors' libraries.

use std::path::PathBuf;

use tapmalloc_harness::Build;

use crate::{MODE, double, each_case, each_case_of, finding, program, source};

fn driver() -> PathBuf {
    double("cuda_driver.c", "libcuda.so.1").compile()
}

fn hip() -> PathBuf {
    double("hip.c", "libamdhip64.so").compile()
}

#[test]
fn providers_and_the_software_device() {
    each_case(&program("providers.c"), "");
}

#[test]
fn every_function_of_cuda_and_hip() {
    let runtime = double("cuda_runtime.c", "libcudart.so").compile();
    let libraries = [runtime, driver(), hip()];
    let build = program("vendors.c").flags(&libraries);
    each_case_of(&finding(&libraries, &build));
    let build = build.flags(["-fno-plt", "-Wl,-z,now"]);
    each_case_of(&finding(&libraries, &build).env(MODE, "reloc"));
}

#[test]
fn libraries_that_are_loaded_after_the_subscription() {
    let plugin = |name| double("vendor_plugin.c", name);
    let cuda_plugin = plugin("libcuda_plugin.so").flag("-DALLOCATE=cuMemAlloc_v2");
    let hip_plugin = plugin("libhip_plugin.so").flag("-DALLOCATE=hipMalloc");
    let libraries = [
        driver(),
        hip(),
        plugin("libplain_plugin.so")
            .flags(["-Wl,--no-as-needed", "-lc"])
            .compile(),
        cuda_plugin.flag(driver()).compile(),
        hip_plugin.flag(hip()).compile(),
    ];
    let build = program("late_loads.c").source(source("cuda_runtime.c"));
    let run = finding(&libraries, &build);
    each_case_of(&run);
    each_case_of(&run.clone().env(MODE, "patch"));
    let wrapped = run.preload(Build::shared_object(source("dlsym_wrapper.c")).compile());
    for case in ["dlsym_is_as_it_was", "the_runtime_opens_the_driver"] {
        wrapped.clone().args([case, "wrapped"]).succeeds();
    }
}

#[test]
fn a_driver_that_is_not_loaded_yet() {
    let run = finding(&[driver()], &program("late_driver.c"));
    run.clone().arg("found").succeeds();
    run.clone().arg("missing").succeeds();
    run.arg("switched_off").env(MODE, "none").succeeds();
}
