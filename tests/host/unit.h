// cmocka, with the headers that it expects to come first.
#ifndef TW_TESTS_HOST_UNIT_H
#define TW_TESTS_HOST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
