// A client of ONNX Runtime's C++ header. test_clients.py says what it prints.
#include <onnxruntime_cxx_api.h>

#include <iostream>

int main(int, char **arguments) {
    Ort::Env environment;
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    Ort::AllocatorWithDefaultOptions allocator;
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);

    Ort::Session encoder(environment, arguments[1], options);
    int64_t numbers[3][4] = {{101, 7592, 2088, 102}, {1, 1, 1, 1}, {}}, shape[] = {1, 4};
    const char *names[] = {"input_ids", "attention_mask", "token_type_ids"};
    std::vector<Ort::Value> inputs;
    for (auto &row : numbers) inputs.push_back(Ort::Value::CreateTensor(memory, row, 4, shape, 2));
    auto output = encoder.GetOutputNameAllocated(0, allocator);
    const char *output_name = output.get();
    auto states = encoder.Run(Ort::RunOptions{}, names, inputs.data(), 3, &output_name, 1);
    std::cout << "numbers";
    for (size_t i = 0; i < states[0].GetTensorTypeAndShapeInfo().GetElementCount(); i++)
        std::cout << ' ' << states[0].GetTensorData<float>()[i];

    Ort::Session mixed(environment, arguments[2], options);
    const char *words[] = {"två"}, *mixed_names[] = {"words", "scores"};
    const char *wanted[] = {"echo", "named"};
    float scores[] = {1, 2};
    int64_t row[] = {1, 2};
    Ort::Value feeds[] = {
        Ort::Value::CreateTensor(allocator, row, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING),
        Ort::Value::CreateTensor(memory, scores, 2, row, 2)};
    feeds[0].FillStringTensor(words, 1);
    auto results = mixed.Run(Ort::RunOptions{}, mixed_names, feeds, 2, wanted, 2);
    auto map = results[1].GetValue(0, allocator);
    std::cout << "\nstring " << results[0].GetStringTensorElement(0) << "\nmap "
              << map.GetValue(0, allocator).GetStringTensorElement(1) << ' '
              << map.GetValue(1, allocator).GetTensorData<float>()[1] << '\n';

    try {
        feeds[1] = Ort::Value::CreateTensor(memory, scores, 2, row + 1, 1);
        mixed.Run(Ort::RunOptions{}, mixed_names, feeds, 2, wanted, 2);
    } catch (const Ort::Exception &error) {
        std::cout << "error " << error.what() << '\n';
    }
}
