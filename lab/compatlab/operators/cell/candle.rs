---
[dependencies]
candle-core = "*"

[profile.dev]
debug = false
overflow-checks = false
debug-assertions = false
---
//! Calls a method of candle's tensors for each line of its input. `on_candle.py` is the other end.

use candle_core::{bail, DType, Device, Result, Tensor};
use std::io::BufRead;

fn dtype(name: &str) -> Result<DType> {
    name.parse().or_else(|_| bail!("unsupported type {name}"))
}

/// Reads `TYPE:SHAPE:VIEW:HEX`.
fn operand(text: &str) -> Result<Tensor> {
    let parts: Vec<&str> = text.split(':').collect();
    let shape: Vec<usize> = parts[1].split(',').map(|size| size.parse().unwrap()).collect();
    let byte = |at| u8::from_str_radix(&parts[3][at..at + 2], 16).unwrap();
    let data: Vec<u8> = (0..parts[3].len()).step_by(2).map(byte).collect();
    let dense = Tensor::from_raw_buffer(&data, dtype(parts[0])?, &shape, &Device::Cpu)?;
    match parts[2] {
        "step" => dense.reshape((shape[0] / 2, 2))?.narrow(1, 0, 1)?.squeeze(1),
        "transpose" => dense.t(),
        _ => Ok(dense),
    }
}

fn call(line: &str) -> Result<Tensor> {
    let words: Vec<&str> = line.split(' ').collect();
    let axis: usize = words[2].parse().unwrap();
    let operands = words[3..].iter().map(|text| operand(text)).collect::<Result<Vec<_>>>()?;
    let x = &operands[0];
    let y = || operands[1].broadcast_as(x.shape());
    macro_rules! methods {
        ($($unary:ident)*; $($binary:ident)*; $($reducing:ident)*) => {
            match words[0] {
                $(stringify!($unary) => x.$unary(),)*
                $(stringify!($binary) => x.$binary(&y()?),)*
                $(stringify!($reducing) => x.$reducing(axis),)*
                "matmul" => x.matmul(&operands[1]),
                "clamp" => x.clamp(&operands[1], &operands[2]),
                "to_dtype" => x.to_dtype(dtype(words[1])?),
                other => bail!("unsupported method {other}"),
            }
        };
    }
    methods!(
        abs sqrt exp log sin cos tanh erf ceil floor round sign neg sqr recip;
        add sub mul div pow maximum minimum eq ne lt le gt ge;
        sum mean max min argmax argmin cumsum
    )
}

fn answer(line: &str) -> Result<String> {
    let result = call(line)?;
    let mut data = Vec::new();
    result.contiguous()?.write_bytes(&mut data)?;
    let hex: String = data.iter().map(|byte| format!("{byte:02x}")).collect();
    let device = if result.device().is_cpu() { "cpu" } else { "gpu" };
    Ok(format!("{} {device} {hex}", result.dtype().as_str()))
}

fn main() {
    for line in std::io::stdin().lock().lines().map(|line| line.unwrap()) {
        let said = match std::panic::catch_unwind(|| answer(&line)) {
            Ok(Ok(values)) => values,
            Ok(Err(error)) => format!("error {error}"),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                format!("panic {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or(""))
            }
        };
        println!("{}", said.lines().next().unwrap_or("error"));
    }
}
