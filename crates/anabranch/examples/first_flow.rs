//! Squares four blocks in parallel, and adds them up once all four are done.

fn main() -> anabranch::Result {
    let (mut x, mut total) = (Vec::from_iter(1..=100), 0);
    anabranch::Runtime::new()?.flow(|f| {
        let (x, total) = (f.borrow_mut(&mut x[..]), f.borrow_mut(&mut total));
        for block in f.split(x, 4)? {
            f.task(block.update(), |b| b.iter_mut().for_each(|x| *x *= *x));
        }
        f.task((x.read(), total.write()), |(x, sum)| *sum = x.iter().sum());
        Ok(())
    })?;
    assert_eq!(total, 338_350);
    Ok(())
}
