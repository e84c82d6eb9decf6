from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ("jobs", "0029_sessions"),
    ]

    operations = [
        migrations.AddField(
            model_name="replica",
            name="pinned_at",
            field=models.DateTimeField(null=True),
        ),
    ]
