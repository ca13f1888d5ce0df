//! The library, called from inside tasks.

use anabranch::Runtime;
use anabranch::ndarray::{Array1, Array2};

#[test]
fn each_task_of_a_batch_solves_its_own_system() {
    let (runtime, mut solutions) = (Runtime::builder().threads(3).build().unwrap(), [0.0; 6]);
    let flow = runtime.flow(|f| {
        // These have exact square roots, so Cholesky rounds nothing.
        for (solution, order) in solutions.iter_mut().zip([1, 4, 16, 16, 64, 256]) {
            let runtime = &runtime;
            f.try_task((), move |()| {
                let a = Array2::<f64>::eye(order) * order as f64;
                *solution = crate::solve(runtime, &a, &Array1::ones(order))?.sum();
                Ok(())
            });
        }
        Ok(())
    });
    flow.unwrap();
    assert_eq!(solutions, [1.0; 6]);
}
