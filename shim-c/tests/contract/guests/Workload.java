import java.nio.ByteBuffer;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

/** The compilers, direct buffers, zlib and a child process: the JVM's users of malloc. */
public class Workload {
    static long work(int seed) {
        Random random = new Random(seed);
        CRC32 checksum = new CRC32();
        for (int round = 0; round < 200; round++) {
            ByteBuffer input = ByteBuffer.allocateDirect(1 + random.nextInt(1 << random.nextInt(19)));
            while (input.hasRemaining()) input.put((byte) random.nextInt(4));
            ByteBuffer output = ByteBuffer.allocateDirect(input.capacity() + 100);
            Deflater deflater = new Deflater(1);
            deflater.setInput(input.flip());
            deflater.finish();
            deflater.deflate(output);
            deflater.end();
            checksum.update(output.flip());
        }
        System.gc();
        return checksum.getValue();
    }

    public static void main(String[] arguments) throws Exception {
        IntStream.range(0, 16).parallel().mapToLong(Workload::work).forEachOrdered(System.out::println);
        System.out.println(new ProcessBuilder("true").start().waitFor());
    }
}
