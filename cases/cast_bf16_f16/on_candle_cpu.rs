---
[dependencies]
candle-core = "*"

[profile.dev]
debug = false
---
mod casts;

fn main() -> candle_core::Result<()> {
    casts::check(&candle_core::Device::Cpu)
}
