import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * A Flink job that counts ticks in keyed state. Its argument is a folder, and it misbehaves for as long as that holds a
 * file with the name of a fault. job.rs lists the faults.
 */
public final class Counter {
    private static final long TICK_MILLIS = 500;
    private static final int TICKS_IN_20_SECONDS = 40;

    public static void main(String[] arguments) throws Exception {
        String faults = arguments[0];
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
        @SuppressWarnings("deprecation")
        var ticks = environment.addSource(new Ticks(faults)).uid("ticks");
        ticks.keyBy(tick -> tick).map(new Count(faults)).uid("count").sinkTo(new DiscardingSink<>());
        environment.execute("counter");
    }

    private static boolean has(String faults, String fault) {
        return Files.exists(Path.of(faults, fault));
    }

    // The newer source interface takes several classes to say the same.
    @SuppressWarnings("deprecation")
    private static final class Ticks implements org.apache.flink.streaming.api.functions.source.SourceFunction<String> {
        private static final long serialVersionUID = 1;
        private final String faults;
        private volatile boolean cancelled;

        Ticks(String faults) {
            this.faults = faults;
        }

        @Override
        public void run(SourceContext<String> context) throws InterruptedException {
            while (!cancelled && !has(faults, "End")) {
                synchronized (context.getCheckpointLock()) {
                    context.collect("tick");
                }
                Thread.sleep(TICK_MILLIS);
            }
        }

        @Override
        public void cancel() {
            cancelled = true;
        }
    }

    private static final class Count extends RichMapFunction<String, Long> implements CheckpointedFunction {
        private static final long serialVersionUID = 1;
        private final String faults;
        private transient ValueState<Long> count;
        private transient int ticksSinceStart;

        Count(String faults) {
            this.faults = faults;
        }

        @Override
        public void initializeState(FunctionInitializationContext context) {
            count = context.getKeyedStateStore().getState(new ValueStateDescriptor<>("count", Long.class));
        }

        @Override
        public Long map(String tick) throws Exception {
            ticksSinceStart++;
            if (has(faults, "Throw") || has(faults, "ThrowAfter20Seconds") && ticksSinceStart > TICKS_IN_20_SECONDS) {
                throw new IllegalStateException("the counter was told to throw");
            }
            if (has(faults, "EatMemory")) {
                eatMemory();
            }
            count.update(count.value() == null ? 1 : count.value() + 1);
            return count.value();
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) throws InterruptedException {
            while (has(faults, "BlockSnapshots")) {
                Thread.sleep(TICK_MILLIS);
            }
        }

        /** Takes memory that no limit of the JVM counts, so that it is the kernel that ends the container. */
        private static void eatMemory() throws Exception {
            var field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            Object unsafe = field.get(null);
            var allocate = unsafe.getClass().getMethod("allocateMemory", long.class);
            var fill = unsafe.getClass().getMethod("setMemory", long.class, long.class, byte.class);
            // More than a TaskManager's limit, and too little to hurt a machine that enforces none.
            long bytes = 2L << 30;
            fill.invoke(unsafe, allocate.invoke(unsafe, bytes), bytes, (byte) 1);
            throw new IllegalStateException("the container has no memory limit");
        }
    }
}
