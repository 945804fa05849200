// The beginning and end of bare-swift's connection. A failure shows at its first read.
#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif
#include <stdlib.h>

static inline amqp_connection_state_t bare_subscribe(const char *queue, uint16_t prefetch) {
    struct amqp_connection_info place;
    amqp_parse_url(getenv("WARREN_URL"), &place);
    amqp_connection_state_t broker = amqp_new_connection();
    amqp_socket_open(amqp_tcp_socket_new(broker), place.host, place.port);
    amqp_login(broker, place.vhost, 0, 131072, 0, AMQP_SASL_METHOD_PLAIN, place.user, place.password);
    amqp_channel_open(broker, 1);
    amqp_basic_qos(broker, 1, 0, prefetch, 0);
    amqp_basic_consume(broker, 1, amqp_cstring_bytes(queue), amqp_cstring_bytes("bare"), 0, 0, 0, amqp_empty_table);
    return broker;
}

static inline void bare_leave(amqp_connection_state_t broker) {
    amqp_basic_cancel(broker, 1, amqp_cstring_bytes("bare"));
    amqp_connection_close(broker, AMQP_REPLY_SUCCESS);
}
