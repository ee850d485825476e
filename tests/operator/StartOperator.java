import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.kubernetes.operator.FlinkOperator;
import org.apache.flink.kubernetes.operator.health.OperatorHealthService;

/**
 * Starts the real operator many times in one JVM, for config_keys.rs.
 *
 * <p>The first line of output lists every option in the operator's jar. After that, each line of input starts and stops
 * the operator with what is then in FLINK_CONF_DIR, and the answer is "started" or the exception that prevented it.
 */
public class StartOperator {
    public static void main(String[] arguments) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        try {
            answers.println(String.join(" ", optionNames()));
            BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
            while (requests.readLine() != null) {
                answers.println(startAndStop().replaceAll("\\s+", " "));
            }
        } catch (Throwable error) {
            error.printStackTrace();
        }
        // Every start leaves threads and shutdown hooks behind, which an ordinary exit would wait for.
        Runtime.getRuntime().halt(0);
    }

    private static String startAndStop() throws Exception {
        FlinkOperator operator = null;
        try {
            operator = new FlinkOperator(null);
            operator.run();
            if (field(operator, "operatorHealthService") instanceof OperatorHealthService health) {
                health.stop();
            }
            return "started";
        } catch (Exception error) {
            return error + " at " + Arrays.stream(error.getStackTrace()).limit(5).toList();
        } finally {
            if (operator != null) {
                operator.stop();
            }
        }
    }

    private static Object field(Object owner, String name) throws ReflectiveOperationException {
        Field field = owner.getClass().getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }

    /** The keys and aliases that the operator and the Flink libraries declare in their Options classes. */
    private static Set<String> optionNames() throws Exception {
        Set<String> names = new TreeSet<>();
        Path path = Path.of(FlinkOperator.class.getProtectionDomain().getCodeSource().getLocation().toURI());
        try (JarFile jar = new JarFile(path.toFile())) {
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().matches("org/apache/flink/(?!shaded).*Options\\.class")) {
                    addOptionNames(Class.forName(entry.getName().replace(".class", "").replace('/', '.')), names);
                }
            }
        }
        return names;
    }

    private static void addOptionNames(Class<?> options, Set<String> names) throws IllegalAccessException {
        for (Field field : options.getDeclaredFields()) {
            if (field.getType() == ConfigOption.class && Modifier.isStatic(field.getModifiers())) {
                field.setAccessible(true);
                ConfigOption<?> option = (ConfigOption<?>) field.get(null);
                names.add(option.key());
                option.fallbackKeys().forEach(alias -> names.add(alias.getKey()));
            }
        }
    }
}
