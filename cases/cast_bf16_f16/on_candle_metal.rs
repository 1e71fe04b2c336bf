---
[dependencies]
candle-core = { version = "*", features = ["metal"] }

[profile.dev]
debug = false
---
mod casts;

fn main() -> candle_core::Result<()> {
    casts::check(&candle_core::Device::new_metal(0)?)
}
