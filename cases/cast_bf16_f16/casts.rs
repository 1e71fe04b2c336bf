//! The report's short form in the crate candle-core.

use candle_core::{DType, Device, Result, Tensor};

pub fn check(device: &Device) -> Result<()> {
    let matrix = [[0f32, 1., 2.], [3., 4., 5.]];
    let narrow = Tensor::new(&matrix, device)?.to_dtype(DType::BF16)?;
    let got = narrow.to_dtype(DType::F16)?.to_dtype(DType::F32)?.to_vec2::<f32>()?;
    println!("{got:?}");
    assert!(got == matrix, "the casts gave {got:?}");
    Ok(())
}
