import com.fasterxml.jackson.core.type.TypeReference;
import io.fabric8.kubernetes.api.model.DefaultKubernetesResourceList;
import io.fabric8.kubernetes.client.utils.KubernetesSerialization;
import java.io.ByteArrayInputStream;
import java.lang.reflect.Type;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Reads objects as the operator's informers do when it starts: in a list, with the serialization
 * that its client uses. Each line of the file is "KIND JSON". Each gets one line of output:
 * "verdict: readable", or "verdict: " and the exception.
 */
public class ReadObjects {
    public static void main(String[] arguments) throws Exception {
        KubernetesSerialization serialization = new KubernetesSerialization();
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            String[] kindAndJson = line.split(" ", 2);
            Class<?> kind = Class.forName("org.apache.flink.kubernetes.operator.api." + kindAndJson[0]);
            Type listOfKind = serialization.constructParametricType(DefaultKubernetesResourceList.class, kind);
            TypeReference<Object> reference = new TypeReference<>() {
                @Override
                public Type getType() {
                    return listOfKind;
                }
            };
            byte[] list = ("{\"items\":[" + kindAndJson[1] + "]}").getBytes(StandardCharsets.UTF_8);
            try {
                serialization.unmarshal(new ByteArrayInputStream(list), reference);
                System.out.println("verdict: readable");
            } catch (RuntimeException error) {
                Throwable cause = error.getCause() == null ? error : error.getCause();
                System.out.println("verdict: " + String.format("%.200s", cause).replace('\n', ' '));
            }
        }
    }
}
