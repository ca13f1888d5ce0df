//! A cached binary is used only for the code that it was compiled from.

use anabranch::Runtime;

use crate::skip;

/// Versions of one program, alike in every name and line.
macro_rules! versions {
    ($($version:ident: $factor:literal * x + $offset:literal,)*) => {$(
        mod $version {
            use anabranch::kernel::*;

            #[device]
            fn scale(x: i32) -> i32 {
                $factor * x
            }

            #[kernel]
            pub fn apply(a: &mut [i32]) {
                a[global_id(0)] = scale(a[global_id(0)]) + $offset;
            }
        }
    )*};
}

versions! {
    first: 3 * x + 1,
    unchanged: 3 * x + 1,
    kernel_edited: 3 * x + 2,
    function_edited: 5 * x + 1,
}

#[test]
fn editing_a_kernel_or_a_function_that_it_calls_compiles_it_again() -> anabranch::Result {
    if std::process::Command::new("cc")
        .arg("--version")
        .output()
        .is_err()
    {
        skip("there is no C compiler");
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let runtime = Runtime::builder().cache(folder.path()).build()?;
    for (kernel, result, binaries) in [
        (first::apply(), 31, 1),
        (unchanged::apply(), 31, 1),
        (kernel_edited::apply(), 32, 2),
        (function_edited::apply(), 51, 3),
    ] {
        let mut a = [10];
        runtime.launch(kernel.forall(1), (&mut a,))?;
        let entries = std::fs::read_dir(folder.path().join("kernels")).unwrap();
        assert_eq!((a, entries.count()), ([result], binaries));
    }
    Ok(())
}
