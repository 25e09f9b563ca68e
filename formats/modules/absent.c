/* Stand-ins for the formats whose library the build did not find. Each names what is missing. */
#include "arrays/npy.h"
#include "audio/audio.h"
#include "mat/inflate.h"
#include "mat/mat.h"
#include "modules/load.h"

#ifdef UB_WITHOUT_SNDFILE
/* Every binary file that no other reader knows comes here. */
unbraid_status ub_read_audio(const ub_input *input) {
    return ub_refuse_without(input->path, "its format is unknown or audio, which", "libsndfile",
                             input->error);
}

unbraid_status ub_write_wav(ub_writer *writer) {
    return ub_refuse_without(writer->path, "WAV", "libsndfile", writer->error);
}

unbraid_status ub_write_flac(ub_writer *writer) {
    return ub_refuse_without(writer->path, "FLAC", "libsndfile", writer->error);
}
#endif

unbraid_status ub_require_codecs(const char *path, const char *format, unbraid_error *error) {
#ifdef UB_WITHOUT_CODECS
    return ub_refuse_without(path, format, "a libsndfile with FLAC, Ogg and MP3", error);
#else
    (void)path, (void)format, (void)error;
    return UNBRAID_OK;
#endif
}

#ifdef UB_WITHOUT_LIBZIP
unbraid_status ub_read_npz(const ub_input *input) {
    return ub_refuse_without(input->path, "NPZ", "libzip", input->error);
}
#endif

#ifdef UB_WITHOUT_HDF5
unbraid_status ub_open_mat73(const ub_input *input, ub_mat_value **root) {
    *root = NULL;
    return ub_refuse_without(input->path, "MAT 7.3", "HDF5", input->error);
}
#endif

#ifdef UB_WITHOUT_LIBISAL
unbraid_status ub_create_inflater(const ub_input *input, ub_inflater **inflater) {
    *inflater = NULL;
    return ub_refuse_without(input->path, "compressed MAT (any but -v6)", "ISA-L", input->error);
}

size_t ub_inflate(ub_inflater *inflater, ub_bytes packed, char *out, size_t size, bool whole) {
    (void)inflater, (void)packed, (void)out, (void)size, (void)whole;
    return 0;
}
#endif
