---
[dependencies]
candle-core = "0.8"

[profile.dev]
debug = false
---
//! Any program that depends on candle-core will do, since the crate itself fails to compile.

use candle_core::{DType, Device, Tensor};

fn main() -> candle_core::Result<()> {
    let noise = Tensor::rand(0f32, 1f32, 4, &Device::Cpu)?.to_dtype(DType::BF16)?;
    assert_eq!(noise.dims(), [4]);
    Ok(())
}
