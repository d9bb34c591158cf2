import ai.onnxruntime.OnnxMap;
import ai.onnxruntime.OnnxSequence;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import java.util.Map;

/** A client of ONNX Runtime's Java package. test_clients.py says what it prints. */
public class Client {
    static final OrtEnvironment ENVIRONMENT = OrtEnvironment.getEnvironment();

    static OnnxTensor tensor(Object array) throws OrtException {
        return OnnxTensor.createTensor(ENVIRONMENT, array);
    }

    static void encode(String path) throws OrtException {
        var inputs = Map.of(
            "input_ids", tensor(new long[][] {{101, 7592, 2088, 102}}),
            "attention_mask", tensor(new long[][] {{1, 1, 1, 1}}),
            "token_type_ids", tensor(new long[1][4]));
        try (var encoder = ENVIRONMENT.createSession(path); var states = encoder.run(inputs)) {
            System.out.print("numbers");
            for (float[] token : ((float[][][]) states.get(0).getValue())[0])
                for (float number : token) System.out.print(" " + number);
            System.out.println();
        }
    }

    public static void main(String[] arguments) throws OrtException {
        encode(arguments[0]);
        var words = tensor(new String[] {"tv\u00e5"});
        var inputs = Map.of("words", words, "scores", tensor(new float[][] {{1, 2}}));
        try (var mixed = ENVIRONMENT.createSession(arguments[1]); var results = mixed.run(inputs)) {
            System.out.println("string " + ((String[]) results.get(0).getValue())[0]);
            var map = (OnnxMap) ((OnnxSequence) results.get(2)).getValue().get(0);
            System.out.println("map yes " + map.getValue().get("yes"));
            mixed.run(Map.of("words", words, "scores", tensor(new float[] {1, 2})));
        } catch (OrtException error) {
            System.out.println("error " + error.getMessage());
        }
    }
}
