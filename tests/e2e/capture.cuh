#pragma once

#include "check.cuh"

#include <string>
#include <unistd.h>

// Returns what `action` writes to `stream`.
template <class F> std::string capture(FILE *stream, F action)
{
    FILE *file = tmpfile();
    int saved = dup(fileno(stream));
    fflush(stream);
    dup2(fileno(file), fileno(stream));
    action();
    fflush(stream);
    dup2(saved, fileno(stream));
    close(saved);
    std::string text;
    rewind(file);
    for (int c; (c = getc(file)) != EOF;)
        text += (char)c;
    fclose(file);
    return text;
}

#define EXPECT_CONTAINS(text, part) \
    (void)((text).find(part) != std::string::npos || FAIL("no \"%s\" in \"%s\"", part, (text).c_str()))
