/* A V4L2 driver in user space, loaded with LD_PRELOAD, that answers for any character device.
 * Every byte of a frame is its number. After FRAME_COUNT frames, FAKE_CARD_FAULT applies:
 * "unplug" fails with ENODEV, and "stall" blocks until VIDIOC_STREAMOFF, as videobuf2 does.
 * It also paces ALSA's "null" device, with a short period. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, FRAME_BYTES = 2 * WIDTH * HEIGHT, FRAME_RATE = 50 };
enum { BUFFER_COUNT = 8, BUFFER_STRIDE = 1 << 20, FRAME_COUNT = 50 };
enum { SAMPLE_RATE = 8000, PERIOD_SAMPLES = 16 };

static int card_descriptor = -1, frame_number;
static void *buffers[BUFFER_COUNT];
static atomic_bool is_queued[BUFFER_COUNT], is_streaming;

static int fail_with(int code) {
    errno = code;
    return -1;
}

static int dequeue_frame(struct v4l2_buffer *buffer) {
    if (frame_number == FRAME_COUNT) {
        if (strcmp(getenv("FAKE_CARD_FAULT"), "unplug") == 0) return fail_with(ENODEV);
        while (is_streaming) usleep(10000);
        return fail_with(EINVAL);
    }
    usleep(1000000 / FRAME_RATE);
    int index = 0;
    while (index < BUFFER_COUNT && !is_queued[index]) index++;
    if (index == BUFFER_COUNT) return fail_with(ENOBUFS);
    is_queued[index] = 0;
    memset(buffers[index], frame_number++, FRAME_BYTES);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    buffer->index = index;
    buffer->bytesused = FRAME_BYTES;
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, descriptor, request, argument);
    struct v4l2_buffer *buffer = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        card_descriptor = descriptor;
        frame_number = 0;
        ((struct v4l2_capability *)argument)->capabilities =
            V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT:
    case VIDIOC_ENUMINPUT:
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)argument)->fmt.pix =
            (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_YUYV, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe =
            (struct v4l2_fract){1, FRAME_RATE};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFER_COUNT;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = FRAME_BYTES;
        buffer->m.offset = (buffer->index + 1) * BUFFER_STRIDE;
        return 0;
    case VIDIOC_QBUF:
        is_queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        return dequeue_frame(buffer);
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        is_streaming = (unsigned)request == VIDIOC_STREAMON;
        return 0;
    default:
        return fail_with(ENOTTY);
    }
}

void *mmap64(void *address, size_t length, int protection, int flags, int descriptor,
             off64_t offset) {
    int is_frame = descriptor == card_descriptor && length == FRAME_BYTES && offset > 0;
    if (is_frame) flags |= MAP_ANONYMOUS;
    long memory = syscall(SYS_mmap, address, length, protection, flags, descriptor, offset);
    if (is_frame) buffers[offset / BUFFER_STRIDE - 1] = (void *)memory;
    return (void *)memory;
}

int snd_pcm_hw_params_get_period_size_min(void *parameters, unsigned long *size, int *direction) {
    *size = PERIOD_SAMPLES;
    return 0;
}

long snd_pcm_readi(void *device, void *samples, unsigned long sample_count) {
    usleep(1000000 * sample_count / SAMPLE_RATE);
    return sample_count;
}
