/* shellwords.h - guesses what a line of shell is about. Only names and warnings rest on this. */
#ifndef QSHM_CLI_SHELLWORDS_H
#define QSHM_CLI_SHELLWORDS_H

#include <stdbool.h>
#include <stddef.h>

/* The first program that the line runs, unless only the shell can tell which that is. */
bool shell_program(const char *line, char *program, size_t size);
/* A few words for a job's name: "backup-db" for "cd /srv && nice ./backup.sh db >/dev/null". */
void shell_title(const char *line, char *title, size_t size);

#endif
