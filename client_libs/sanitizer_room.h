// When it audits, glibc sizes the static thread-local storage before it has seen the program's libraries.
// Room for a sanitizer's would come out of every thread's stack, so only a program that has one starts again
// with it.
#ifndef TW_CLIENT_LIBS_SANITIZER_ROOM_H
#define TW_CLIENT_LIBS_SANITIZER_ROOM_H

// The auditing library calls this for each library that is loaded. It may not return.
void tw_make_room_for(const char *library);

#endif
