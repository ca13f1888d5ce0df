//! Writes one kernel, then launches it directly and as tasks.

use anabranch::kernel::*;

#[kernel]
fn saxpy<T: Real>(y: &mut [T], x: &[T], a: T) {
    let i = global_id(0);
    y[i] += a * x[i];
}

fn main() -> anabranch::Result {
    let runtime = anabranch::Runtime::new()?;
    let (mut y, x) = (vec![1.0_f32; 1000], vec![3.0; 1000]);

    runtime.launch(saxpy().forall(1000), (&mut y, &x, 2.0))?;
    assert_eq!(y, [7.0; 1000]);

    runtime.flow(|f| {
        let (y, x) = (f.array(&mut y), f.array(&x));
        for (y, x) in f.split(y, 4)?.into_iter().zip(f.split(x, 4)?) {
            f.launch(saxpy().forall(y.len()), (y, x, -1.0));
        }
        Ok(())
    })?;
    assert_eq!(y, [4.0; 1000]);
    Ok(())
}
