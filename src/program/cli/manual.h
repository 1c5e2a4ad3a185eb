/* Prints the options table as help, as the reference page's table, and as a man page. */
#pragma once

#include <stdio.h>

void manual_help(FILE *out);
void manual_markdown(FILE *out);
void manual_man(FILE *out);
