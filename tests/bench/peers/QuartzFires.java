import com.zaxxer.hikari.HikariDataSource;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Date;
import java.util.List;
import java.util.Random;
import java.util.TimeZone;
import java.util.concurrent.atomic.LongAdder;
import org.quartz.*;
import org.quartz.impl.jdbcjobstore.JobStoreTX;
import org.quartz.impl.jdbcjobstore.PostgreSQLDelegate;
import org.quartz.simpl.CascadingClassLoadHelper;
import org.quartz.simpl.RAMJobStore;
import org.quartz.spi.*;
import org.quartz.utils.ConnectionProvider;
import org.quartz.utils.DBConnectionManager;

/**
 * The work of "qshm-bench fires" on a Quartz store, called directly: no scheduler thread, no thread
 * pool and no job instance. Arguments: TRIGGERS THREADS spread|aligned|cron SECONDS [JDBC_URL].
 */
public class QuartzFires {
    static final long START_MS = 1_000_000_000_000L;
    static final Random random = new Random(1);
    static final LongAdder fires = new LongAdder();

    public static class Nothing implements Job {
        public void execute(JobExecutionContext context) {}
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        int triggers = Integer.parseInt(arguments[0]);
        int threads = Integer.parseInt(arguments[1]);
        long runMs = (long) (Double.parseDouble(arguments[3]) * 1000);
        JobStore store = arguments.length > 4 ? jdbcStore(arguments[4], threads) : new RAMJobStore();
        ClassLoadHelper loader = new CascadingClassLoadHelper();
        loader.initialize();
        store.initialize(loader, (SchedulerSignaler) Proxy.newProxyInstance(
            QuartzFires.class.getClassLoader(), new Class<?>[] {SchedulerSignaler.class},
            (proxy, method, parameters) -> null));

        long heapBefore = heapBytes();
        long start = System.nanoTime();
        for (int i = 0; i < triggers; i++)
            addTenant(store, i, arguments[2]);
        System.out.println("load_per_s=" + perSecond(triggers, start));
        System.out.println("bytes_per_pair=" + (heapBytes() - heapBefore) / triggers);

        for (int i = 0; i < threads; i++)
            new Thread(() -> fireForEver(store)).start();
        Thread.sleep(runMs); // the JIT compiler warms up
        long firesBefore = fires.sum();
        start = System.nanoTime();
        Thread.sleep(runMs);
        System.out.println("fires_per_s=" + perSecond(fires.sum() - firesBefore, start));
        System.exit(0);
    }

    static void addTenant(JobStore store, int number, String shape) throws SchedulerException {
        String name = "tenant-" + Integer.toString(10_000_000 + number).substring(1);
        String group = "g" + number % 16;
        boolean spread = shape.equals("spread");
        ScheduleBuilder<?> schedule = shape.equals("cron")
            ? CronScheduleBuilder.cronSchedule(number % 60 + " * * * * ?")
                .inTimeZone(TimeZone.getTimeZone("Europe/Berlin"))
                .withMisfireHandlingInstructionIgnoreMisfires()
            : SimpleScheduleBuilder.simpleSchedule()
                .withIntervalInMilliseconds(spread ? 1000 + random.nextInt(9000) : 1000)
                .repeatForever()
                .withMisfireHandlingInstructionIgnoreMisfires();
        JobDetail job = JobBuilder.newJob(Nothing.class).withIdentity(name, group).build();
        OperableTrigger trigger = (OperableTrigger) TriggerBuilder.newTrigger()
            .withIdentity(name, group)
            .forJob(job)
            .startAt(new Date(START_MS + (spread ? random.nextInt(10000) : 0)))
            .withSchedule(schedule)
            .build();
        trigger.computeFirstFireTime(null);
        store.storeJobAndTrigger(job, trigger);
    }

    static void fireForEver(JobStore store) {
        try {
            for (;;) {
                List<OperableTrigger> due = store.acquireNextTriggers(System.currentTimeMillis(), 1, 0);
                // Threads of the JDBC store race for one row, and the losers get nothing.
                if (due.isEmpty() && store instanceof RAMJobStore)
                    throw new IllegalStateException("no trigger was due, so the rate would be wrong");
                if (due.isEmpty())
                    continue;
                TriggerFiredBundle fired = store.triggersFired(due).get(0).getTriggerFiredBundle();
                if (fired == null)
                    continue;
                store.triggeredJobComplete(fired.getTrigger(), fired.getJobDetail(),
                    Trigger.CompletedExecutionInstruction.NOOP);
                fires.increment();
            }
        } catch (SchedulerException error) {
            throw new IllegalStateException(error);
        }
    }

    static long perSecond(long count, long sinceNs) {
        return Math.round(count * 1e9 / (System.nanoTime() - sinceNs));
    }

    static long heapBytes() {
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }

    static JobStore jdbcStore(String url, int threads) throws Exception {
        HikariDataSource pool = new HikariDataSource();
        pool.setJdbcUrl(url);
        pool.setPassword(System.getenv("PGPASSWORD"));
        pool.setMaximumPoolSize(threads + 1);
        DBConnectionManager.getInstance().addConnectionProvider("db", new ConnectionProvider() {
            public Connection getConnection() throws SQLException {
                return pool.getConnection();
            }

            public void initialize() {}

            public void shutdown() {}
        });
        JobStoreTX store = new JobStoreTX();
        store.setDataSource("db");
        store.setInstanceName("bench");
        store.setInstanceId("one");
        store.setUseDBLocks(true); // as a store that several processes share must
        store.setAcquireTriggersWithinLock(threads > 1);
        store.setDriverDelegateClass(PostgreSQLDelegate.class.getName());
        return store;
    }
}
