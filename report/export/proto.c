#include "report/export/proto.h"

#include "report/print/text.h"

#include <string.h>

#define MAX_VARINT_BYTES 10
#define MAX_ESCAPE_RATIO 4

enum wire_type {
    VARINT = 0,
    DELIMITED = 2,
};

static bool reserve(struct sr_proto *proto, size_t size)
{
    proto->failed = proto->failed || !sr_array_reserve(&proto->bytes, size);
    return !proto->failed;
}

static size_t store_varint(unsigned char *bytes, uint64_t value)
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size++] = (unsigned char)value;
    return size;
}

static void put_tagged(struct sr_proto *proto, unsigned field, enum wire_type type, uint64_t value)
{
    if (!reserve(proto, (size_t)2 * MAX_VARINT_BYTES))
        return;
    proto->bytes.count += store_varint(proto->bytes.items + proto->bytes.count, field << 3 | type);
    proto->bytes.count += store_varint(proto->bytes.items + proto->bytes.count, value);
}

static void put_raw(struct sr_proto *proto, const void *bytes, size_t size)
{
    if (!size || !reserve(proto, size))
        return;
    memcpy(proto->bytes.items + proto->bytes.count, bytes, size);
    proto->bytes.count += size;
}

void sr_proto_uint(struct sr_proto *proto, unsigned field, uint64_t value)
{
    put_tagged(proto, field, VARINT, value);
}

void sr_proto_int(struct sr_proto *proto, unsigned field, int64_t value)
{
    put_tagged(proto, field, VARINT, (uint64_t)value);
}

void sr_proto_bytes(struct sr_proto *proto, unsigned field, const void *bytes, size_t size)
{
    put_tagged(proto, field, DELIMITED, size);
    put_raw(proto, bytes, size);
}

void sr_proto_text(struct sr_proto *proto, unsigned field, const char *text)
{
    size_t mark = sr_proto_begin(proto, field);
    size_t room = (text ? strlen(text) : 0) * MAX_ESCAPE_RATIO + 1;

    if (reserve(proto, room))
        proto->bytes.count += strlen(sr_escape(text, (char *)proto->bytes.items + mark, room));
    sr_proto_end(proto, mark);
}

void sr_proto_append(struct sr_proto *proto, const struct sr_proto *fields)
{
    proto->failed |= fields->failed;
    put_raw(proto, fields->bytes.items, fields->bytes.count);
}

/* One byte is left for the size, which is enough for most messages. */
size_t sr_proto_begin(struct sr_proto *proto, unsigned field)
{
    put_tagged(proto, field, DELIMITED, 0);
    return proto->bytes.count;
}

void sr_proto_end(struct sr_proto *proto, size_t mark)
{
    unsigned char prefix[MAX_VARINT_BYTES];

    if (!reserve(proto, MAX_VARINT_BYTES))
        return;

    unsigned char *start = proto->bytes.items + mark;
    size_t size = proto->bytes.count - mark, extra = store_varint(prefix, size) - 1;

    if (extra)
        memmove(start + extra, start, size);
    memcpy(start - 1, prefix, extra + 1);
    proto->bytes.count += extra;
}
