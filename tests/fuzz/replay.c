/* replay.c - a main for the fuzz targets that needs no libFuzzer: runs each file given once. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "no input to replay");
    for (int i = 1; i < argc; i++) {
        struct stat status;
        FILE *file = fopen(argv[i], "rb");
        if (!file || fstat(fileno(file), &status))
            err(1, "%s", argv[i]);
        size_t size = (size_t)status.st_size;
        uint8_t *data = malloc(size ? size : 1);
        if (!data || fread(data, 1, size, file) != size)
            err(1, "%s", argv[i]);
        fclose(file);
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    printf("%s: replayed %d inputs\n", argv[0], argc - 1);
    return 0;
}
