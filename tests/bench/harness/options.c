#include "bench/harness/options.h"

#include "bench/harness/measure.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_usage(FILE *out, const struct measurement *known, size_t count)
{
    fprintf(out,
            "Usage: %s MEASUREMENT [--triggers N] [--processes P] [--seconds S]\n"
            "       [--shape spread|aligned|cron] [--durability memory|sync] [--path PATH]\n\n",
            program_invocation_short_name);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "  %-10s %s\n", known[i].name, known[i].summary);
}

static double number(const char *option, double least, double most)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(value >= least && value <= most))
        errx(2, "--%s takes a number from %.10g to %.10g, not \"%s\"", option, least, most, optarg);
    return value;
}

static unsigned choice(const char *option, const char *const *words)
{
    for (unsigned i = 0; words[i]; i++)
        if (!strcmp(optarg, words[i]))
            return i;
    errx(2, "--%s cannot be \"%s\"; --help lists its values", option, optarg);
}

const struct measurement *options_parse(int argc, char **argv, const struct measurement *known,
                                        size_t count, struct options *options)
{
    static const struct option spellings[] = {
        {"triggers", required_argument, NULL, 't'},
        {"processes", required_argument, NULL, 'p'},
        {"seconds", required_argument, NULL, 's'},
        {"shape", required_argument, NULL, 'S'},
        {"durability", required_argument, NULL, 'd'},
        {"path", required_argument, NULL, 'P'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *options = (struct options){.seconds = 2, .path = "."};
    for (int option; (option = getopt_long(argc, argv, "h", spellings, NULL)) != -1;) {
        switch (option) {
        case 't':
            options->triggers = (unsigned)number("triggers", 1, 1e8);
            break;
        case 'p':
            options->processes = (unsigned)number("processes", 1, 4096);
            break;
        case 's':
            options->seconds = number("seconds", 0.001, 86400);
            break;
        case 'S':
            options->shape = choice("shape", (const char *[]){"spread", "aligned", "cron", NULL});
            break;
        case 'd':
            options->sync = choice("durability", (const char *[]){"memory", "sync", NULL});
            break;
        case 'P':
            options->path = optarg;
            break;
        case 'h':
            print_usage(stdout, known, count);
            exit(0);
        default:
            exit(2);
        }
    }
    for (size_t i = 0; optind == argc - 1 && i < count; i++) {
        if (strcmp(argv[optind], known[i].name) == 0) {
            options->triggers = options->triggers ? options->triggers : known[i].triggers;
            options->processes = options->processes ? options->processes : known[i].processes;
            return &known[i];
        }
    }
    print_usage(stderr, known, count);
    exit(2);
}
