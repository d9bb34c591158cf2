//! A client of the `ort` crate. test_clients.py says what it prints.
use ort::session::Session;
use ort::value::{DynMapValueType, Tensor};

fn row(numbers: [i64; 4]) -> ort::Result<Tensor<i64>> {
    Tensor::from_array(([1, 4], numbers.to_vec()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let environment = ort::init().build()?;

    let mut encoder = Session::builder(&environment)?.commit_from_file(&arguments[1])?;
    let states = encoder.run(ort::inputs![
        "input_ids" => row([101, 7592, 2088, 102])?,
        "attention_mask" => row([1; 4])?,
        "token_type_ids" => row([0; 4])?,
    ])?;
    let (_, numbers) = states[0].try_extract_tensor::<f32>()?;
    let texts: Vec<String> = numbers.iter().map(f32::to_string).collect();
    println!("numbers {}", texts.join(" "));

    let mut mixed = Session::builder(&environment)?.commit_from_file(&arguments[2])?;
    for shape in [vec![1usize, 2], vec![2]] {
        let words = Tensor::from_string_array(([1usize], &["två"][..]))?;
        let scores = Tensor::from_array((shape, vec![1f32, 2.0]))?;
        match mixed.run(ort::inputs!["words" => words, "scores" => scores]) {
            Ok(results) => {
                println!("string {}", results["echo"].try_extract_strings()?.1[0]);
                let maps = results["named"].try_extract_sequence::<DynMapValueType>()?;
                println!("map yes {}", maps[0].try_extract_map::<String, f32>()?["yes"]);
            }
            Err(error) => println!("error {error}"),
        }
    }
    Ok(())
}
