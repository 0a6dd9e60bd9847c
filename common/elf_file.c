#include "common/elf_file.h"

#include <elf.h>
#include <string.h>

static bool holds(tw_span file, uint64_t offset, uint64_t size)
{
    return offset <= file.size && size <= file.size - offset;
}

static Elf64_Shdr section_header(const tw_elf *elf, size_t index)
{
    Elf64_Shdr header;
    memcpy(&header, elf->file.bytes + elf->headers + index * sizeof header, sizeof header);
    return header;
}

// Cubins have section types of their own that, like SHT_NOBITS, give a size but occupy no bytes.
static bool has_bytes(const Elf64_Shdr *header)
{
    return header->sh_type == SHT_PROGBITS || header->sh_type == SHT_STRTAB;
}

static bool find_headers(tw_elf *elf, size_t *names_index)
{
    Elf64_Ehdr header;
    if (!holds(elf->file, 0, sizeof header))
        return false;
    memcpy(&header, elf->file.bytes, sizeof header);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shoff < sizeof header ||
        !holds(elf->file, header.e_shoff, sizeof(Elf64_Shdr)))
        return false;
    elf->headers = header.e_shoff;
    // Numbers that need more than 16 bits stand in the first section's header.
    Elf64_Shdr first = section_header(elf, 0);
    elf->section_count = header.e_shnum ? header.e_shnum : (uint32_t)first.sh_size;
    *names_index = header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx;
    return *names_index < elf->section_count &&
           holds(elf->file, elf->headers, elf->section_count * sizeof(Elf64_Shdr));
}

bool tw_is_elf(tw_span file)
{
    // strncmp stops at the end of a short text, whose size may be unknown.
    return file.size >= SELFMAG && !strncmp((const char *)file.bytes, ELFMAG, SELFMAG);
}

bool tw_elf_open(tw_elf *elf, tw_span file, tw_error *error)
{
    *elf = (tw_elf){.file = file};
    size_t names_index;
    if (!find_headers(elf, &names_index))
        return tw_fail(error, TW_INVALID_IMAGE, "the ELF header is damaged, or not that of a 64-bit file");
    size_t end = elf->headers + elf->section_count * sizeof(Elf64_Shdr);
    for (size_t i = 0; i < elf->section_count; i++) {
        Elf64_Shdr header = section_header(elf, i);
        if (!has_bytes(&header))
            continue;
        if (!holds(file, header.sh_offset, header.sh_size))
            return tw_fail(error, TW_INVALID_IMAGE, "ELF section %zu runs past the end of the file", i);
        end = TW_MAX(end, header.sh_offset + header.sh_size);
        if (i == names_index)
            elf->names = (tw_span){file.bytes + header.sh_offset, header.sh_size};
    }
    elf->file.size = end;
    return true;
}

bool tw_elf_next(const tw_elf *elf, const char *prefix, size_t *cursor, tw_span *section)
{
    size_t length = strlen(prefix);
    while (*cursor < elf->section_count) {
        Elf64_Shdr header = section_header(elf, (*cursor)++);
        if (has_bytes(&header) && holds(elf->names, header.sh_name, length) &&
            !memcmp(elf->names.bytes + header.sh_name, prefix, length)) {
            *section = (tw_span){elf->file.bytes + header.sh_offset, header.sh_size};
            return true;
        }
    }
    return false;
}
