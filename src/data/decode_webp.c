/* WebP, by libwebp. Its animation decoder reads still pictures too. */
#include "data/decoder.h"

#include <webp/demux.h>

static bool read_header(Decoding *decoding, const WebPData *file) {
    WebPDemuxer *demuxer = WebPDemux(file);
    if (!demuxer)
        return decoding_truncated(decoding);
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif)) {
        decoding_read_exif(decoding, exif.chunk.bytes, exif.chunk.size);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    bool ok = decoding_declare(decoding, WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH),
                               WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT), 3);
    WebPDemuxDelete(demuxer);
    return ok;
}

static bool read_first_frame(Decoding *decoding, const WebPData *file) {
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(file, nullptr);
    uint8_t *rgba = nullptr;
    int timestamp = 0;
    bool ok = decoder && WebPAnimDecoderGetNext(decoder, &rgba, &timestamp);
    if (ok)
        decoding_drop_alpha(decoding, rgba, 4);
    WebPAnimDecoderDelete(decoder);
    return ok || decoding_failed(decoding, "its pixels cannot be decoded");
}

bool decode_webp(Decoding *decoding) {
    WebPData file = {decoding->data, decoding->bytes};
    return read_header(decoding, &file) &&
           (decoding->header_only || (decoding_allocate(decoding) && read_first_frame(decoding, &file)));
}
