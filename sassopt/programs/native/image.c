#include "image.h"

#include <elf.h>
#include <stdint.h>
#include <string.h>

// The wrapper is in NVIDIA's fatbinary_section.h, and docs/internals/containers.md has the fatbin.
#define WRAPPER_MAGIC "\xb1\x43\x62\x46"
#define FATBIN_MAGIC "\x50\xed\x55\xba"

static size_t larger(size_t a, size_t b) { return a > b ? a : b; }

const void *image_start(const void *image) {
    if (!strncmp(image, WRAPPER_MAGIC, 4)) memcpy(&image, (const char *)image + 8, sizeof image);
    return image;
}

static size_t elf_size(const char *start) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    memcpy(&header, start, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || !header.e_shoff) return 0;
    memcpy(&section, start + header.e_shoff, sizeof section);
    size_t count = header.e_shnum ? header.e_shnum : section.sh_size; // ELF's extended numbering
    size_t end = larger(header.e_shoff + count * sizeof section,
                        header.e_phoff + (size_t)header.e_phnum * header.e_phentsize);
    for (size_t n = 0; n < count; n++) {
        memcpy(&section, start + header.e_shoff + n * sizeof section, sizeof section);
        // Some of NVIDIA's own section types have a size and no bytes.
        if (section.sh_type != SHT_NULL && section.sh_type < SHT_NOBITS)
            end = larger(end, section.sh_offset + section.sh_size);
    }
    return end;
}

size_t image_size(const void *start) {
    if (!strncmp(start, ELFMAG, SELFMAG)) return elf_size(start);
    if (strncmp(start, FATBIN_MAGIC, 4)) return 0;
    struct {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t size;
    } header;
    memcpy(&header, start, sizeof header);
    return header.header_size + header.size;
}
