// The least that a client on librabbitmq can do, and the load for the other contenders.
//
//   floor consume QUEUE PREFETCH COUNT      take COUNT messages, with one ack for each read
//   floor publish QUEUE COUNT SIZE          publish COUNT confirmed jobs of SIZE bytes, 1,000 at a time
//   floor pace QUEUE COUNT PER_SECOND       publish at a steady rate, each job's id its time in microseconds
#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static amqp_connection_state_t broker;
static amqp_bytes_t queue;

static void require(int condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "floor: cannot %s\n", what);
    exit(1);
}

static amqp_frame_t next_frame(void) {
    amqp_frame_t frame;
    amqp_maybe_release_buffers(broker);
    require(amqp_simple_wait_frame(broker, &frame) == AMQP_STATUS_OK, "read");
    return frame;
}

static void consume(int prefetch, long count) {
    amqp_basic_qos(broker, 1, 0, (uint16_t)prefetch, 0);
    require(amqp_basic_consume(broker, 1, queue, amqp_cstring_bytes("floor"), 0, 0, 0, amqp_empty_table) != NULL, "consume");
    // Each message is small enough for one body frame, and tags count from 1.
    for (long done = 0, acked = 0; acked < count;) {
        if (next_frame().frame_type == AMQP_FRAME_BODY) done++;
        if (done > acked && !amqp_data_in_buffer(broker) && !amqp_frames_enqueued(broker)) {
            amqp_basic_ack(broker, 1, (uint64_t)(acked = done), 1);
        }
    }
    amqp_basic_cancel(broker, 1, amqp_cstring_bytes("floor"));
}

static void send_job(long id, char *body, size_t size) {
    int length = sprintf(body, "{\"id\":%ld,\"text\":\"", id);
    memset(body + length, 'x', size - (size_t)length);
    memcpy(body + size - 2, "\"}", 2);
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG, .delivery_mode = 2};
    amqp_bytes_t bytes = {size, body};
    require(amqp_basic_publish(broker, 1, amqp_empty_bytes, queue, 1, 0, &properties, bytes) == 0, "publish");
}

static void publish(long count, size_t size) {
    char *body = malloc(size);
    long window = size > 4096 ? 16 : 1000;
    amqp_confirm_select(broker, 1);
    // One queue confirms in order.
    for (long sent = 0, confirmed = 0; confirmed < count;) {
        while (sent < count && sent - confirmed < window) send_job(sent++, body, size);
        amqp_frame_t frame = next_frame();
        require(frame.payload.method.id == AMQP_BASIC_ACK_METHOD, "have a job confirmed");
        confirmed = (long)((amqp_basic_ack_t *)frame.payload.method.decoded)->delivery_tag;
    }
    free(body);
}

static void pace(long count, long per_second) {
    char body[256];
    struct timespec next, now;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (long sent = 0; sent < count; sent++) {
        next.tv_nsec += 1000000000 / per_second;
        next.tv_sec += next.tv_nsec / 1000000000;
        next.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
        clock_gettime(CLOCK_REALTIME, &now);
        send_job(now.tv_sec * 1000000 + now.tv_nsec / 1000, body, sizeof body);
    }
}

int main(int count, char **words) {
    struct amqp_connection_info place;
    char *url = getenv("WARREN_URL");
    require(count == 5 && url && amqp_parse_url(url, &place) == AMQP_STATUS_OK, "read the arguments or WARREN_URL");
    broker = amqp_new_connection();
    require(amqp_socket_open(amqp_tcp_socket_new(broker), place.host, place.port) == 0, "connect");
    amqp_login(broker, place.vhost, 0, 131072, 0, AMQP_SASL_METHOD_PLAIN, place.user, place.password);
    require(amqp_channel_open(broker, 1) != NULL, "log in");
    queue = amqp_cstring_bytes(words[2]);

    if (strcmp(words[1], "consume") == 0) consume(atoi(words[3]), atol(words[4]));
    if (strcmp(words[1], "publish") == 0) publish(atol(words[3]), (size_t)atol(words[4]));
    if (strcmp(words[1], "pace") == 0) pace(atol(words[3]), atol(words[4]));
    amqp_channel_close(broker, 1, AMQP_REPLY_SUCCESS);
    amqp_connection_close(broker, AMQP_REPLY_SUCCESS);
    return 0;
}
