// Preloaded, this answers V4L2 ioctls on an ordinary file as a UVC camera's driver would, so that
// OpenCV's real V4L2 backend runs. The file holds the mapped buffers; deleting it unplugs it.
// The picture is reddish, and as bright as the exposure once that is manual.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WIDTH = 64, HEIGHT = 48, BYTES = WIDTH * HEIGHT * 2, STRIDE = 65536, BUFFERS = 4 };

static struct v4l2_control controls[] = {
    {V4L2_CID_EXPOSURE_AUTO, V4L2_EXPOSURE_APERTURE_PRIORITY},
    {V4L2_CID_EXPOSURE_ABSOLUTE, 156},
    {V4L2_CID_AUTO_WHITE_BALANCE, 1},
};
static unsigned sequence;

static int refuse(int error) { errno = error; return -1; }

static int *control(unsigned id) {
    for (int k = 0; k < 3; k++)
        if (controls[k].id == id) return &controls[k].value;
    return NULL;
}

static int dequeue(int fd, struct v4l2_buffer *buffer) {
    struct stat file;
    unsigned char yuyv[BYTES];
    if (fstat(fd, &file) || !file.st_nlink) return refuse(ENODEV);
    usleep(20000);
    int is_locked = controls[0].value == V4L2_EXPOSURE_MANUAL && !controls[2].value;
    for (int k = 0; k < BYTES; k++)
        yuyv[k] = k % 4 == 1 ? 128 : k % 4 == 3 ? 150 : (is_locked ? controls[1].value : 16) + rand() % 3;
    buffer->index = sequence++ % BUFFERS;
    buffer->length = buffer->bytesused = BYTES;
    return pwrite(fd, yuyv, BYTES, buffer->index * STRIDE) == BYTES ? 0 : -1;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *data = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != 'V')
        return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, data);
    struct v4l2_buffer *buffer = data;
    struct v4l2_control *asked = data;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)data)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)data)->fmt.pix = (struct v4l2_pix_format){
            WIDTH, HEIGHT, V4L2_PIX_FMT_YUYV, V4L2_FIELD_NONE, 2 * WIDTH, BYTES};
        return 0;
    case VIDIOC_REQBUFS:
        return ftruncate(fd, BUFFERS * STRIDE);
    case VIDIOC_QUERYBUF:
        buffer->length = BYTES;
        buffer->m.offset = buffer->index * STRIDE;
        return 0;
    case VIDIOC_DQBUF:
        return dequeue(fd, buffer);
    case VIDIOC_QUERYCTRL:
        return control(asked->id) ? 0 : refuse(EINVAL);
    case VIDIOC_G_CTRL:
        if (!control(asked->id)) return refuse(EINVAL);
        asked->value = *control(asked->id);
        return 0;
    case VIDIOC_S_CTRL:
        if (!control(asked->id) || getenv("ALWAYS_AUTOMATIC")) return refuse(EINVAL);
        *control(asked->id) = asked->value;
        return 0;
    case VIDIOC_QBUF:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    return refuse(EINVAL);
}
