//! Device memory, through the software device and test doubles of the vendors' libraries.

use std::path::PathBuf;

use tapmalloc_harness::{Build, Run};

use crate::{MODE, each_case, program, source};

fn driver() -> PathBuf {
    let build = Build::shared_object(source("cuda_driver.c"));
    build.name("libcuda.so.1").compile()
}

#[test]
fn providers_and_the_software_device() {
    each_case(&program("providers.c"), "");
}

#[test]
fn every_function_of_cuda_and_hip() {
    let runtime = Build::shared_object(source("cuda_runtime.c")).flag(driver());
    let hip = Build::shared_object(source("hip.c"));
    let build = program("vendors.c").flags([runtime.compile(), driver(), hip.compile()]);
    each_case(&build, "");
    each_case(&build.flags(["-fno-plt", "-Wl,-z,now"]), "reloc");
}

#[test]
fn a_driver_that_is_not_loaded_yet() {
    let run = Run::new(program("late_driver.c").compile())
        .env("LD_LIBRARY_PATH", driver().parent().unwrap());
    run.clone().arg("found").succeeds();
    run.clone().arg("missing").succeeds();
    run.arg("switched_off").env(MODE, "none").succeeds();
}
