// Preloaded into a broker, makes `localhost` resolve to the addresses in the file $ADDRESSES_FILE.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "localhost") != 0) {
        return real(name, service, hints, found);
    }
    FILE *file = fopen(getenv("ADDRESSES_FILE"), "r");
    if (!file) {
        return EAI_AGAIN;
    }
    struct addrinfo **end = found;
    char address[64];
    while (fscanf(file, "%63s", address) == 1 && real(address, service, hints, end) == 0) {
        while (*end) {
            end = &(*end)->ai_next;
        }
    }
    fclose(file);
    return end == found ? EAI_NONAME : 0;
}
