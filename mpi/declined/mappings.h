/* Translates between addresses and places in shared files, by the lists of mappings in /proc. */
#pragma once

#include <stdint.h>

struct place {
    uint64_t file; /* is alike in all processes of a node, and 0 for memory that is not shared */
    uint64_t offset;
};

/* Processes with the same vantage, unless it is 0, can read each other's lists. */
struct process_name {
    uint64_t vantage;
    int64_t pid;
};

struct process_name mappings_own_name(void);

/* The engine's files do not count, since their mappings come and go. */
struct place mappings_place_of(struct process_name process, uintptr_t address, uint64_t size);

/* Returns NULL unless this process can read and write all the bytes. */
void *mappings_address_of(struct place place, uint64_t size);
